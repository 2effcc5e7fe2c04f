"""The table of calls: what each one costs, beside the best peer's."""
import random
import subprocess
import sys
from collections.abc import Sequence
from statistics import geometric_mean

from .allocators import PEERS, Allocator
from .common import TOOLS, BenchError, markdown_table, select, verdict
from .process import CommandFailed, run

PROGRAM = str(TOOLS / "time-calls")
WORST_LIMIT = 1.5
# A peer that takes this many times the best one's time is not timed again.
OUT_OF_REACH = 1.6

# Nanoseconds by allocator. One that lacks the call, or fails in it, is left out.
Times = dict[str, float]


def find_rows(patterns: Sequence[str]) -> list[str]:
    rows = subprocess.check_output([PROGRAM, "--list"], text=True).split()
    whole_families = [row for row in rows if row.partition("/")[0] in patterns]
    named = {row.partition("/")[0] for row in whole_families}
    return select(rows, [*whole_families, *(set(patterns) - named)], "row")


def best_peer(times: Times) -> str:
    return min((name for name in times if name in PEERS), key=times.__getitem__)


def time_once(row: str, allocator: Allocator) -> float | None:
    try:
        output = run(allocator, [PROGRAM, row]).output
    except CommandFailed as error:
        if allocator.name not in PEERS:
            raise
        print(error, file=sys.stderr)
        return None
    return float(output) if output else None


def time_row(row: str, allocators: Sequence[Allocator], rounds: int) -> Times:
    """Each one's best round, since noise only ever adds."""
    times: Times = {}
    for _ in range(rounds):
        for allocator in random.sample(allocators, len(allocators)):
            if (time := time_once(row, allocator)) is not None:
                times[allocator.name] = min(time, times.get(allocator.name, time))
        if not any(name in PEERS for name in times):
            raise BenchError(f"none of the chosen peers can run {row}")
        reach = OUT_OF_REACH * times[best_peer(times)]
        allocators = [each for each in allocators if each.name in times
                      and (each.name not in PEERS or times[each.name] < reach)]
    return times


def figure(nanoseconds: float | None) -> str:
    return "" if nanoseconds is None else f"{nanoseconds:,.{1 if nanoseconds < 100 else 0}f}"


def ratio(times: Times, name: str) -> float:
    """A peer with no figure gets the best peer's: its gap never flatters pinmalloc."""
    best = times[best_peer(times)]
    return times.get(name, best) / best


def markdown(table: dict[str, Times], names: Sequence[str]) -> str:
    candidates = [name for name in names if name not in PEERS]
    means = {name: geometric_mean(ratio(times, name) for times in table.values()) for name in names}
    parts = [
        markdown_table(
            ["row", "best peer", "ns",
             *(title for name in candidates for title in (f"{name}, ns", "÷ best"))],
            ([row, best_peer(times), figure(times[best_peer(times)]),
              *(cell for name in candidates
                for cell in (figure(times.get(name)), f"{ratio(times, name):.2f}"))]
             for row, times in table.items())),
        markdown_table(["allocator", "geometric mean ÷ best"],
                       ([name, f"{means[name]:.2f}"]
                        for name in sorted(names, key=means.__getitem__)))]
    leader = best_peer(means)
    for name in candidates:
        ratios = sorted(((ratio(times, name), row) for row, times in table.items()), reverse=True)
        over = ", ".join(f"{row} {value:.1f}" for value, row in ratios if value > WORST_LIMIT)
        parts.append("\n".join([
            verdict(f"{name} ÷ a row's best peer, at worst", ratios[0][0], WORST_LIMIT, over),
            verdict(f"{name}'s mean ÷ the best single peer's", means[name] / means[leader], 1,
                    leader)]))
    return "\n\n".join(parts) + "\n"


def every_time(table: dict[str, Times], names: Sequence[str]) -> str:
    return markdown_table(["row, ns", *names], ([row, *(figure(times.get(name)) for name in names)]
                                                for row, times in table.items())) + "\n"
