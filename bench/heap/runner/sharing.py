"""What threads share inside an allocator, on a model of a machine with a processor for each."""
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .allocators import BASELINE, Allocator
from .common import TOOLS, markdown_table
from .process import run

PATTERNS = ["small", "large", "handoff"]
THREADS = [2, 32, 256]
FIGURES = {"locks": "Shared mutexes taken", "writes": "Writes to shared cache lines",
           "busiest": "Writes to the busiest line"}
# The others' locks are inline, and show only as cache lines.
CALL_PTHREAD_MUTEX = ("jemalloc", "pinmalloc")


@dataclass(frozen=True)
class Counts:
    """For each million calls of malloc or free."""
    locks: float
    writes: float
    busiest: float


def measure(allocator: Allocator, pattern: str, threads: int) -> Counts:
    # These two count the real processors, so they are told what they would choose on the model.
    arenas = {BASELINE: (("MALLOC_ARENA_MAX", str(8 * threads)),),
              "jemalloc": (("MALLOC_CONF", f"narenas:{min(4 * threads, 1024)}"),)}
    output = run(replace(allocator, settings=arenas.get(allocator.name, ())),
                 [str(TOOLS / "count-sharing"), pattern, str(threads)]).output
    operations, *counts = map(int, output.split())
    return Counts(*(count * 1e6 / operations for count in counts))


def cell(allocator: Allocator, counts: Counts, figure: str) -> str:
    library = allocator.library.name if allocator.library else ""
    if figure == "locks" and not any(name in library for name in CALL_PTHREAD_MUTEX):
        return "-"
    return f"{getattr(counts, figure):,.0f}"


def markdown(allocators: Sequence[Allocator], patterns: Sequence[str],
             thread_counts: Sequence[int]) -> str:
    if platform.machine() != "x86_64":
        return "skipping the counts of sharing: they need x86-64\n"
    results = {}
    for pattern in patterns:
        for threads in thread_counts:
            print(f"counting {pattern} on {threads} threads", file=sys.stderr)
            results[f"{pattern}, {threads}"] = [measure(allocator, pattern, threads)
                                                for allocator in allocators]
    header = ["pattern, threads", *(allocator.name for allocator in allocators)]
    return "\n\n".join(
        f"### {title}, for each million calls\n\n" + markdown_table(header, [
            [row, *(cell(*pair, figure) for pair in zip(allocators, counts))]
            for row, counts in results.items()])
        for figure, title in FIGURES.items()) + "\n"
