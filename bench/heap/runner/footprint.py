"""What an allocator costs besides time on a workload: instructions, idle memory and mappings."""
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from .allocators import BASELINE, PEERS, Allocator
from .callgrind import instructions_per_pair
from .common import TOOLS, markdown_table, select, verdict
from .process import Run, run

KIB = 1024
MIB = 1024 * KIB
EMPTY_RUNS = 101

Values = dict[str, float]  # By allocator.
Measure = Callable[[Sequence[Allocator]], Values]


@dataclass(frozen=True)
class Figure:
    title: str
    measure: Measure
    limit: float | str | None  # A number, or the peer to match.
    tool: str | None = None


def each(measure: Callable[[Allocator], float]) -> Measure:
    return lambda allocators: {allocator.name: measure(allocator) for allocator in allocators}


def probe(name: str, unit: int) -> Measure:
    return each(lambda allocator: int(run(allocator, [str(TOOLS / "probe"), name]).output) / unit)


def tenfold(name: str, what: str) -> Figure:
    return Figure(f"instructions at 10 times the {what}, ratio",
                  each(lambda allocator: instructions_per_pair(allocator, name, 10)
                       / instructions_per_pair(allocator, name)), 1.2, "valgrind")


def empty_program(allocators: Sequence[Allocator], metric: Callable[[Run], float]) -> Values:
    rounds = [{allocator.name: metric(run(allocator, ["true"])) for allocator in allocators}
              for _ in range(EMPTY_RUNS)]
    return {name: median(values[name] for values in rounds) for name in rounds[0]}


def empty_growth(allocators: Sequence[Allocator]) -> Values:
    sizes = empty_program(list({Allocator(BASELINE, None), *allocators}),
                          lambda result: result.rss * KIB)
    return {allocator.name: sizes[allocator.name] - sizes[BASELINE] for allocator in allocators}


def start_up(allocators: Sequence[Allocator]) -> Values:
    return empty_program(allocators, lambda result: result.wall * 1e6)


FIGURES = {
    "pair": Figure("instructions for a small malloc and its free",
                   each(lambda allocator: instructions_per_pair(allocator, "pair")),
                   33, "valgrind"),
    "live-small": tenfold("live-small", "live small blocks"),
    "live-large": tenfold("live-large", "live large blocks"),
    "free-spans": tenfold("free-spans", "free spans"),
    "empty-growth": Figure("growth of an empty program, KiB", empty_growth, 1024),
    "empty-time": Figure("run time of an empty program, µs", start_up, "jemalloc"),
    "idle-few": Figure("idle thread after 10 blocks, KiB", probe("idle-few", KIB), 256),
    "idle-burst": Figure("idle thread after 20,000 blocks, KiB", probe("idle-burst", KIB), 256),
    "left-small": Figure("left of 1 GiB in 256 B blocks, MiB", probe("left-small", MIB), 100),
    "left-large": Figure("left of 1 GiB in 1 MiB blocks, MiB", probe("left-large", MIB), 100),
    "left-small-remote": Figure("left of 1 GiB in 256 B blocks that another thread freed, MiB",
                                probe("left-small-remote", MIB), 100),
    "left-large-remote": Figure("left of 1 GiB in 1 MiB blocks that another thread freed, MiB",
                                probe("left-large-remote", MIB), 100),
    "budget-grown": Figure("kept of a reused 256 MiB buffer, MiB",
                           probe("budget-grown", MIB), None),
    "budget-shrunk": Figure("kept of that buffer after up to 15 s without it, MiB",
                            probe("budget-shrunk", MIB), 100),
    "holes": Figure("kernel mappings around 30,000 holes", probe("holes", 1), 2000),
}


def measure_figures(patterns: Sequence[str], allocators: Sequence[Allocator]) -> dict[str, Values]:
    results = {}
    for name in select(list(FIGURES), patterns, "figure"):
        figure = FIGURES[name]
        if figure.tool and not shutil.which(figure.tool):
            print(f"skipping {name}: {figure.tool} is not installed", file=sys.stderr)
            continue
        print(f"measuring {name}", file=sys.stderr)
        results[name] = figure.measure(allocators)
    return results


def verdicts(results: dict[str, Values], candidate: str) -> Iterator[str]:
    for name, values in results.items():
        title, limit = FIGURES[name].title, FIGURES[name].limit
        if isinstance(limit, str):
            yield (verdict(title, values[candidate], values[limit], limit) if limit in values
                   else f"- not judged: {title}: needs {limit}")
        elif limit is not None:
            yield verdict(title, values[candidate], limit)


def three_digits(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 2):.3g}"


def markdown(results: dict[str, Values], allocators: Sequence[Allocator]) -> str:
    names = [allocator.name for allocator in allocators]
    rows = [[FIGURES[figure].title, *(three_digits(values[name]) for name in names)]
            for figure, values in results.items()]
    sections = [markdown_table(["", *names], rows)]
    sections += [f"### Targets for {name}\n\n" + "\n".join(verdicts(results, name))
                 for name in names if name not in PEERS]
    return "\n\n".join(sections) + "\n"
