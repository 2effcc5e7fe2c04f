"""Finds the allocators to compare."""
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .common import TOOLS, BenchError, select

BASELINE = "glibc"
PRODUCT = "pinmalloc"
SYSTEM_PEERS = {
    "jemalloc": "libjemalloc.so.2",
    "mimalloc": "libmimalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
}
# `make bench-peers` fetches these.
FETCHED_PEERS = {
    "mimalloc-new": TOOLS / "peers/lib/libmimalloc-forward.so",
    "tcmalloc-new": TOOLS / "peers/lib/libtcmalloc_minimal.so",
}
DEFAULT_PEERS = [BASELINE, *SYSTEM_PEERS, *FETCHED_PEERS]

# Each peer also runs as a site would tune it: with huge pages, and with release switched off.
Settings = tuple[tuple[str, str], ...]
TUNED = "-tuned"
TCMALLOC_TUNING = (("TCMALLOC_RELEASE_RATE", "0"),)
TUNINGS: dict[str, Settings] = {
    BASELINE: (("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:"
                f"glibc.malloc.trim_threshold={2 ** 40}:glibc.malloc.top_pad={2 ** 24}"),),
    "jemalloc": (("MALLOC_CONF", "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1"),),
    "mimalloc": (("MIMALLOC_LARGE_OS_PAGES", "1"), ("MIMALLOC_ALLOW_DECOMMIT", "0"),
                 ("MIMALLOC_PAGE_RESET", "0"), ("MIMALLOC_PURGE_DELAY", "-1")),
    "tcmalloc": TCMALLOC_TUNING,
    "mimalloc-new": (("MIMALLOC_ALLOW_THP", "1"), ("MIMALLOC_PURGE_DELAY", "-1")),
    "tcmalloc-new": TCMALLOC_TUNING,
}
TUNED_PEERS = [name + TUNED for name in DEFAULT_PEERS]
PEERS = DEFAULT_PEERS + TUNED_PEERS


@dataclass(frozen=True)
class Allocator:
    name: str
    library: Path | None  # None for glibc's own.
    settings: Settings = ()
    helper: Path | None = None  # Preloaded ahead of the library.


def tuned(peer: Allocator) -> Allocator:
    helper = TOOLS / "libhuge-sbrk.so" if peer.name.startswith("tcmalloc") else None
    return Allocator(peer.name + TUNED, peer.library, TUNINGS[peer.name], helper)


def system_library(soname: str) -> Path | None:
    """Asks the loader, which knows the folders of this architecture."""
    listing = subprocess.run([TOOLS / "measure"], capture_output=True, text=True, check=False,
                             env={"LD_PRELOAD": soname, "LD_TRACE_LOADED_OBJECTS": "1"}).stdout
    for words in map(str.split, listing.splitlines()):
        if words[:2] == [soname, "=>"]:
            return Path(words[2])
    return None


def extra_allocator(argument: str) -> Allocator:
    name, _, path = argument.partition("=")
    if not name or not Path(path).is_file():
        raise BenchError(f"--library needs NAME=PATH with an existing file, not '{argument}'")
    return Allocator(name, Path(path).resolve())


def find_allocators(patterns: Sequence[str], extras: Sequence[str],
                    with_tuned: bool = False) -> list[Allocator]:
    libraries = {name: system_library(soname) for name, soname in SYSTEM_PEERS.items()}
    libraries |= FETCHED_PEERS | {PRODUCT: Path(".libs/libpinmalloc.so").resolve()}
    found = []
    for name in select([BASELINE, *libraries], patterns, "allocator"):
        library = libraries.get(name)
        if name == BASELINE or (library and library.is_file()):
            found.append(Allocator(name, library))
        elif name in patterns or name == PRODUCT:
            raise BenchError(f"the library of {name} is missing")
        else:
            cure = "run make bench-peers" if name in FETCHED_PEERS else "it is not installed"
            print(f"skipping {name}: {cure}", file=sys.stderr)
    if with_tuned:
        found += [tuned(peer) for peer in found if peer.name in TUNINGS]
    for extra in map(extra_allocator, extras):
        if extra.name in [*PEERS, *(allocator.name for allocator in found)]:
            raise BenchError(f"the name '{extra.name}' is taken")
        found.append(extra)
    if not found:
        raise BenchError("none of the chosen allocators is installed")
    return found
