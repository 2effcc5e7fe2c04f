"""Runs one command under one allocator, and proves that the allocator served it."""
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .allocators import BASELINE, Allocator
from .common import TOOLS, BenchError

# No setting of the caller's reaches an allocator.
SETTING_PREFIXES = ("MALLOC_", "MIMALLOC_", "TCMALLOC_", "PINMALLOC_", "GLIBC_TUNABLES",
                    "LD_PRELOAD")
PROGRAM_SETTINGS = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0",
                    "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class CommandFailed(BenchError):
    """The command crashed, or found a fault."""


@dataclass(frozen=True)
class Run:
    cpu: float  # Seconds, user and system.
    wall: float  # Seconds.
    rss: float  # Peak, in MiB.
    output: str


def preload_list(allocator: Allocator) -> str:
    """The witness comes first, so that it starts last: after the allocator's constructors."""
    libraries = (TOOLS / "libwitness.so", allocator.helper, allocator.library)
    paths = [str(path) for path in libraries if path]
    for path in paths:
        if " " in path or ":" in path:
            raise BenchError(f"LD_PRELOAD cannot hold a path with a space or a colon: {path}")
    return ":".join(paths)


def check_testimony(testimony: Path, allocator: Allocator, command: Sequence[str]) -> None:
    servers = testimony.read_text().splitlines() if testimony.exists() else []
    if not servers:
        raise BenchError(f"nothing could be preloaded into {command[0]}")
    # Wrappers such as valgrind testify too; the last process is the one that does the work.
    if servers[-1] != str(allocator.library or BASELINE):
        raise BenchError(f"{allocator.name} does not serve malloc: {servers[-1]} does")


def run(allocator: Allocator, command: Sequence[str]) -> Run:
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith(SETTING_PREFIXES)} | PROGRAM_SETTINGS
    environment |= dict(allocator.settings)
    with tempfile.TemporaryDirectory() as scratch:
        figures, testimony = Path(scratch, "figures"), Path(scratch, "testimony")
        process = subprocess.run(
            [str(TOOLS / "measure"), str(figures), preload_list(allocator), *command],
            env=environment | {"BENCH_WITNESS": str(testimony)}, stdin=subprocess.DEVNULL,
            capture_output=True, text=True, errors="replace", check=False)
        if process.returncode != 0:
            raise CommandFailed(f"{shlex.join(command)} failed under {allocator.name} with status "
                                f"{process.returncode}\n{process.stderr}".rstrip())
        check_testimony(testimony, allocator, command)
        cpu, wall, rss_kib = map(float, figures.read_text().split())
    return Run(cpu, wall, rss_kib / 1024, process.stdout)
