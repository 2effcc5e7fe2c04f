#!/usr/bin/env python3
"""Times pinmalloc's registration cache beside UCX's, interleaved, and prints medians."""

import argparse
import ctypes.util
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

Readings = list[dict[str, str]]


class Failed(Exception):
    pass


@dataclass
class Contender:
    name: str
    program: Path
    allocator: str
    environment: dict[str, str] = field(default_factory=dict)

    def run(self, arguments: list[str]) -> dict[str, str]:
        done = subprocess.run([str(self.program), *arguments], env=os.environ | self.environment,
                              capture_output=True, text=True, timeout=120, check=False)
        if done.returncode != 0:
            raise Failed(f"{self.name}: {done.stderr.strip() or done.returncode}")
        reading = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())
        if not Path(reading["malloc"]).name.startswith(self.allocator):
            raise Failed(f"{self.name}: malloc came from {reading['malloc']}")
        return reading


def interleave(contenders: list[Contender], runs: list[list[str]]) -> list[Readings]:
    rounds = [[contender.run(arguments) for contender in contenders] for arguments in runs]
    return [list(readings) for readings in zip(*rounds)]


def median(readings: Readings, key: str) -> float:
    return statistics.median(float(reading[key]) for reading in readings)


def slower_of_two_processes(contender: Contender, arguments: list[str]) -> float:
    """What the machine does to two threads that share nothing: they may be halves of one core."""
    with ThreadPoolExecutor(2) as pool:
        return max(float(each["nanoseconds"]) for each in pool.map(contender.run, [arguments] * 2))


def compare_hits(ours: Contender, ucx: Contender, rounds: int) -> None:
    print("| Registrations | pinmalloc, ns | UCX, ns | Ratio | Two threads: pinmalloc, ns "
          "| UCX, ns | Speed kept | Kept by two processes |")
    print("| --- " * 8 + "|")
    for count in (1, 1000, 100_000):
        one, two = (["hits", str(count), threads] for threads in "12")
        samples = [[float(contender.run(arguments)["nanoseconds"])
                    for arguments in (one, two) for contender in (ours, ucx)]
                   + [slower_of_two_processes(ours, one)] for _ in range(rounds)]
        medians = [float(statistics.median(column)) for column in zip(*samples)]
        alone, ucx_alone, paired, ucx_paired, control = medians
        print(f"| {count:,} | {alone:.1f} | {ucx_alone:.1f} | {alone / ucx_alone:.2f} "
              f"| {paired:.1f} | {ucx_paired:.1f} | {alone / paired:.0%} | {alone / control:.0%} |",
              flush=True)


def compare_churn(contenders: list[Contender], rounds: int) -> None:
    results = interleave(contenders, [["churn", str(seed)] for seed in range(rounds)])
    print("| Allocator and cache | CPU, s | ÷ pinmalloc's | Pins | Most KiB pinned after a trim |")
    print("| --- | --- | --- | --- | --- |")
    for contender, readings in zip(contenders, results):
        seconds = median(readings, "seconds")
        print(f"| {contender.name} | {seconds:.3f} | {seconds / median(results[0], 'seconds'):.1f} "
              f"| {median(readings, 'pins'):.0f} "
              f"| {max(int(reading['pinned_kib']) for reading in readings):,} |")


def compare_mixed(contenders: list[Contender], rounds: int) -> None:
    print("| Buffers | Live | pinmalloc, registrations | UCX on glibc | Ratio "
          "| pinmalloc, MiB registered | UCX on glibc | Ratio |")
    print("| --- " * 8 + "|")
    for name, least_kib, most_kib, live in (("1 to 16 KiB", 1, 16, 10_000),
                                            ("4 to 256 KiB", 4, 256, 1000),
                                            ("64 KiB to 4 MiB", 64, 4096, 64)):
        shape = ["mixed", str(least_kib << 10), str(most_kib << 10), str(live)]
        results = interleave(contenders, [[*shape, str(seed)] for seed in range(rounds)])
        cells = ""
        for key in ("pins", "registered_mib"):
            ours, ucx = (median(readings, key) for readings in results)
            cells += f"| {ours:,.0f} | {ucx:,.0f} | {ours / ucx:.2f} "
        print(f"| {name} | {live:,} {cells}|", flush=True)


def compare_pool(pool: Contender, rounds: int) -> None:
    print("| Bytes | Live | Threads | `malloc` and `free`, ns | With an acquire and its put, ns "
          "| From a pool, with its key, ns |")
    print("| --- " * 6 + "|")
    for size, live, threads in ((64, 1000, 1), (4 << 10, 1000, 1), (4 << 10, 1000, 2),
                                (64 << 10, 16, 1), (256 << 10, 16, 1), (4 << 20, 4, 2)):
        readings = [pool.run([str(size), str(live), str(threads)]) for _ in range(rounds)]
        ways = ("alone", "acquired", "pooled")
        times = " | ".join(f"{median(readings, way):.1f}" for way in ways)
        print(f"| {size:,} | {live:,} | {threads} | {times} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bench/cache folder")
    parser.add_argument("-r", "--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["hits", "mixed", "pool", "churn"])
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    ours = Contender("pinmalloc", options.programs / "with_pinmalloc", "libpinmalloc")
    ucx = Contender("glibc, UCX", options.programs / "with_ucx", "libc.")
    contenders = [ours, ucx]
    if tcmalloc := ctypes.util.find_library("tcmalloc_minimal"):
        contenders.append(Contender("tcmalloc, UCX", ucx.program, "libtcmalloc",
                                    {"LD_PRELOAD": tcmalloc, "UCX_CACHE_IS_BLIND": "1"}))
    else:
        print("tcmalloc is left out: install libtcmalloc-minimal4\n")

    if options.only in (None, "hits"):
        print("A hit and its put\n")
        compare_hits(ours, ucx, options.rounds)
    if options.only in (None, "mixed"):
        print("\nReplace buffers at random, and fill and register each\n")
        compare_mixed([ours, ucx], options.rounds)
    if options.only in (None, "pool"):
        print("\nReplace a registered block\n")
        compare_pool(Contender("a pool", options.programs / "pool", "libpinmalloc"), options.rounds)
    if options.only in (None, "churn"):
        print("\nAllocate 64 KiB to 64 MiB, touch, pin through io_uring, free\n")
        try:
            compare_churn(contenders, options.rounds)
        except Failed as failure:
            print(f"Not measured. It needs io_uring and 2 GiB of lockable memory. {failure}")


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(str(error))
