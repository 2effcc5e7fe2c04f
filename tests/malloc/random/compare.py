"""Runs random programs on pinmalloc and on glibc, and names those that fare worse on pinmalloc.

The status is 1 if one fails or is too large. Time is only reported, as it depends on the load.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass
from statistics import geometric_mean


@dataclass
class Run:
    story: list[str]
    failed: bool = True
    mib: float = 0
    seconds: float = 0


def run(command: list[str], preload: str) -> Run:
    result = subprocess.run(command, env={**os.environ, "LD_PRELOAD": preload}, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    lines = result.stdout.splitlines()
    if result.returncode != 0:
        return Run(lines)
    kib, seconds = lines.pop().split()
    return Run(lines, False, int(kib) / 1024, max(float(seconds), 0.001))


def faults(ours: Run, glibc: Run) -> list[str]:
    if ours.failed:
        return ["failed"]
    found = {"too large": ours.mib > 1.25 * glibc.mib + 32,
             "too slow": ours.seconds > 1.25 * glibc.seconds + 0.05}
    return [fault for fault in found if found[fault]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("library")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=300, help="how many")
    parser.add_argument("--mib", type=int, default=384, help="the most that is live at once")
    options = parser.parse_args()

    counts = {"failed": 0, "too large": 0, "too slow": 0}
    pairs = []
    for seed in range(options.first, options.first + options.seeds):
        command = [options.program, str(seed), str(options.mib)]
        glibc = run(command, "")
        if glibc.failed:
            print(f"seed {seed} fails on glibc, and is left out:", *glibc.story[-3:], sep="\n    ")
            continue
        ours = run(command, os.path.abspath(options.library))
        pairs.append((ours, glibc))
        found = faults(ours, glibc)
        for fault in found:
            counts[fault] += 1
        if found:
            print(f"seed {seed}: {', '.join(found)}: {ours.mib:.0f} MiB and {ours.seconds:.2f} s, "
                  f"against glibc's {glibc.mib:.0f} MiB and {glibc.seconds:.2f} s",
                  *ours.story, sep="\n    ", flush=True)

    finished = [(ours, glibc) for ours, glibc in pairs if not ours.failed]
    if not finished:
        sys.exit("no program ran to its end")
    print(f"Of {len(pairs)} random programs:",
          ", ".join(f"{count / len(pairs):.1%} {fault}" for fault, count in counts.items()))
    peak = geometric_mean(ours.mib / glibc.mib for ours, glibc in finished)
    time = geometric_mean(ours.seconds / glibc.seconds for ours, glibc in finished)
    print(f"Geometric means, over glibc's: peak {peak:.2f}, CPU time {time:.2f}")
    return 1 if counts["failed"] or counts["too large"] else 0


if __name__ == "__main__":
    sys.exit(main())
