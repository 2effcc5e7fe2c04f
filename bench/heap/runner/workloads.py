"""The commands that are timed."""
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from .common import SOURCES, TOOLS, BenchError, select

Commands = dict[str, list[str]]


class Missing(Exception):
    """A program that a workload needs."""


def synthetic(scale: float) -> Commands:
    program = str(TOOLS / "workload")
    listing = subprocess.check_output([program, "--list"], text=True)
    names = sorted(line.split()[0] for line in listing.splitlines())
    return {name: [program, name, str(scale)] for name in names}


def installed(*words: str) -> list[str]:
    if not shutil.which(words[0]):
        raise Missing(words[0])
    return list(words)


def python_with(module: str, script: str) -> list[str]:
    for python in (sys.executable, "/usr/bin/python3"):
        if shutil.which(python) and subprocess.run([python, "-c", f"import {module}"], check=False,
                                                   stderr=subprocess.DEVNULL).returncode == 0:
            return [python, script]
    raise Missing(module)


def fortran(source: str) -> list[str]:
    program = str(TOOLS / Path(source).stem)
    subprocess.run(installed("gfortran", "-O2", source, "-o", program), check=True)
    return [program]


def real_programs() -> dict[str, Callable[[], list[str]]]:
    """Each is looked for, or built, only if it is chosen."""
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    inputs = SOURCES / "programs"
    return {
        "compiler": lambda: installed(*compiler, "-O2", "-S", "-o", "-", f"{inputs}/templates.cc"),
        "lua": lambda: installed(shutil.which("lua5.4") or "lua", f"{inputs}/graph.lua"),
        "perl": lambda: installed("perl", f"{inputs}/words.pl"),
        "python": lambda: [sys.executable, "-S", f"{inputs}/records.py"],
        "numpy": lambda: python_with("numpy", f"{inputs}/arrays.py"),
        "octave": lambda: installed("octave-cli", "--norc", "-H", f"{inputs}/diffusion.m"),
        "fortran": lambda: fortran(f"{inputs}/advection.f90"),
        "solver": lambda: fortran(f"{inputs}/poisson.f90"),
    }


def find_workloads(patterns: Sequence[str], scale: float) -> Commands:
    """The patterns `synthetic` and `real` stand for all of that kind."""
    commands, programs = synthetic(scale), real_programs()
    kinds = {"synthetic": list(commands), "real": list(programs)}
    patterns = [name for pattern in patterns for name in kinds.get(pattern, [pattern])]
    found = {}
    for name in select([*commands, *programs], patterns, "workload"):
        try:
            found[name] = commands.get(name) or programs[name]()
        except Missing as what:
            print(f"skipping {name}: {what} is not installed", file=sys.stderr)
    if not found:
        raise BenchError("none of the chosen workloads can run here")
    return found
