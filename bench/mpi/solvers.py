#!/usr/bin/env python3
"""Runs bench/mpi/solver.c under real MPIs, on each allocator. Start it in the build folder."""

import argparse
import ctypes.util
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

PEERS = {"jemalloc": "jemalloc", "mimalloc": "mimalloc", "tcmalloc": "tcmalloc_minimal"}
OPEN_MPI = "mpirun.openmpi -np 2 --allow-run-as-root --oversubscribe"
# Launchers listen on every address, so they get a network of their own.
ISOLATED = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"]),
            "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


class Reading(NamedTuple):
    seconds: float
    faults: float
    registrations: float


@dataclass
class Allocator:
    name: str
    library: str  # How the name of the file that defines malloc begins.
    prefix: list[str]


@dataclass
class Stack:
    name: str
    program: Path
    launcher: list[str]

    def run(self, allocator: Allocator, divisor: int = 1) -> dict[str, Reading]:
        command = [*self.launcher, *allocator.prefix, str(self.program), str(divisor)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              timeout=600, check=False)
        if done.returncode != 0:
            sys.exit(f"{self.name} on {allocator.name} failed:\n{done.stdout}{done.stderr}")
        heading, *lines = done.stdout[done.stdout.index("malloc /"):].splitlines()
        if not Path(heading).name.startswith(allocator.library):
            sys.exit(f"{self.name} was to run on {allocator.name}, but has {heading}")
        return {name: Reading(*map(float, figures)) for name, *figures in map(str.split, lines)}


GLIBC = Allocator("glibc", "libc", [])
PINMALLOC = Allocator("pinmalloc", "libpinmalloc", ["tools/pinmalloc", "run", "--"])


def installed_peers() -> list[Allocator]:
    peers = []
    for name, stem in PEERS.items():
        if library := ctypes.util.find_library(stem):
            peers.append(Allocator(name, library, ["env", f"LD_PRELOAD={library}"]))
        else:
            print(f"{name} is left out: it is not installed", file=sys.stderr)
    return peers


def built(stacks: list[Stack]) -> list[Stack]:
    for stack in stacks:
        if not stack.program.exists():
            print(f"{stack.name} is left out: its mpicc is not installed", file=sys.stderr)
    return [stack for stack in stacks if stack.program.exists()]


def median_of(readings: list[Reading]) -> Reading:
    return Reading._make(statistics.median(figures) for figures in zip(*readings))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def compare_times(rounds: int) -> None:
    stacks = built([
        Stack("Open MPI", Path("bench/mpi/solver-openmpi"),
              ISOLATED + f"{OPEN_MPI} --mca pml ob1 --mca btl self,vader".split()),
        Stack("MPICH", Path("bench/mpi/solver-mpich"),
              ISOLATED + "mpirun.mpich -launcher fork -hosts localhost -np 2 "
                         "-genv UCX_TLS self,sm".split())])
    allocators = [GLIBC, *installed_peers(), PINMALLOC]
    print("Milliseconds, and in brackets both ranks' page faults; medians\n")
    print_heading("MPI", "Pattern", *(allocator.name for allocator in allocators))
    for stack in stacks:
        runs = [[stack.run(allocator) for allocator in allocators] for _ in range(rounds)]
        for pattern in runs[0][0]:
            columns = [[run[pattern] for run in column] for column in zip(*runs)]
            medians = [median_of(column) for column in columns]
            print_row(stack.name, pattern,
                      *(f"{each.seconds * 1000:.0f} ({each.faults:,.0f})" for each in medians))


def compare_registrations(device: str) -> None:
    program = Path("bench/mpi/solver-openmpi")
    stacks = built([
        Stack("UCX", program,
              f"{OPEN_MPI} --mca btl self --mca pml ucx --mca pml_ucx_tls any "
              f"--mca pml_ucx_devices any -x UCX_NET_DEVICES={device} -x UCX_RNDV_THRESH=32768 "
              "-x UCX_TLS=rc_verbs,ud_verbs,self -x UCX_UD_VERBS_ETH_DGID_CHECK=n".split()),
        Stack("libfabric", program,
              f"{OPEN_MPI} --mca btl self --mca pml cm --mca mtl ofi "
              "--mca mtl_ofi_provider_include verbs -x FI_UNIVERSE_SIZE=2".split())])
    print("Both ranks' registrations\n")
    print_heading("Open MPI over", "Pattern", GLIBC.name, PINMALLOC.name)
    for stack in stacks:
        # An emulated device moves a few megabytes a second.
        runs = [stack.run(allocator, divisor=20) for allocator in (GLIBC, PINMALLOC)]
        for pattern in ("halo", "particles"):
            print_row(stack.name, pattern, *(f"{run[pattern].registrations:.0f}" for run in runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=3)
    parser.add_argument("--registrations", metavar="DEVICE:PORT",
                        help="count registrations on this verbs device, in place of timing")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.registrations:
        compare_registrations(options.registrations)
    else:
        compare_times(options.rounds)


if __name__ == "__main__":
    main()
