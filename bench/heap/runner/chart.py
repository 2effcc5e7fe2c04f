"""The speed results as an SVG: a row for each workload, and a dot for each allocator."""
import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from .allocators import DEFAULT_PEERS
from .results import METRICS, Results

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PEER_COLOURS = dict(zip(DEFAULT_PEERS,
                        ["#777777", "#cc79a7", "#56b4e9", "#e69f00", "#0072b2", "#009e73",
                         "#f0e442"]))
CANDIDATE_COLOURS = ["#d5350a", "#000000", "#7b3294"]
MEAN = "geometric mean"
WIDTH, LEFT, TOP, ROW, GAP = 940, 150, 88, 21, 44
PANEL_WIDTHS = {"cpu": 440, "rss": 276}


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    return (f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}" '
            f'font-weight="{"bold" if bold else "normal"}">{escape(words)}</text>')


def marker(results: Results, allocator: str, x: float, y: float) -> str:
    if allocator in PEER_COLOURS:
        return (f'<circle cx="{x:.1f}" cy="{y}" r="4" fill="{PEER_COLOURS[allocator]}" '
                'fill-opacity="0.85"/>')
    colour = CANDIDATE_COLOURS[results.candidates.index(allocator) % len(CANDIDATE_COLOURS)]
    return f'<path d="M{x:.1f} {y - 7}l6 7l-6 7l-6 -7z" fill="{colour}" stroke="white"/>'


def row_centre(index: int) -> int:
    return TOP + ROW * index + ROW // 2


@dataclass(frozen=True)
class Axis:
    """Logarithmic, from 2 ** low to 2 ** high."""
    left: int
    width: int
    low: int
    high: int

    def x(self, ratio: float) -> float:
        return self.left + self.width * (math.log2(ratio) - self.low) / (self.high - self.low)


def grid(axis: Axis, bottom: int) -> Iterator[str]:
    for power in range(axis.low, axis.high + 1):
        x = axis.x(2 ** power)
        yield f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{"#d5d5d5" if power else "#777777"}"/>'
        yield text(x, bottom + 12, f"1/{2 ** -power}" if power < 0 else str(2 ** power), "middle")


def panel(results: Results, metric: str, left: int) -> Iterator[str]:
    rows = [{name: results.mean_ratio(name, metric) for name in results.allocators}]
    rows += [{name: results.ratio(workload, name, metric) for name in results.allocators
              if not results.failed(workload, name)}
             for workload in results.workloads]
    powers = [math.log2(ratio) for row in rows for ratio in row.values()]
    axis = Axis(left, PANEL_WIDTHS[metric], math.floor(min(-1, *powers)),
                math.ceil(max(1, *powers)))
    yield text(left + axis.width / 2, TOP - 16,
               f"{METRICS[metric]} ÷ {results.baseline}'s (less is better)", "middle", bold=True)
    yield from grid(axis, TOP + ROW * len(rows))
    for index, row in enumerate(rows):
        for name, ratio in row.items():
            yield marker(results, name, axis.x(ratio), row_centre(index))


def elements(results: Results) -> Iterator[str]:
    yield '<rect width="100%" height="100%" fill="white"/>'
    x = LEFT
    for name in results.allocators:
        yield marker(results, name, x, 30) + text(x + 10, 30, name)
        x += 34 + 7 * len(name)
    for index, label in enumerate([MEAN, *results.workloads]):
        if index % 2 == 0:
            yield (f'<rect x="10" y="{TOP + ROW * index}" width="{WIDTH - 20}" height="{ROW}" '
                   f'fill="{"#f5f5f5" if index else "#e6ebf2"}"/>')
        yield text(LEFT - 14, row_centre(index), label, "end", bold=label == MEAN)
    yield from panel(results, "cpu", LEFT)
    yield from panel(results, "rss", LEFT + PANEL_WIDTHS["cpu"] + GAP)
    yield text(LEFT, row_centre(len(results.workloads) + 2) + 10, results.machine)


def svg(results: Results) -> str:
    height = TOP + ROW * (len(results.workloads) + 4)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222222">',
        "<title>CPU time and peak RSS of each allocator on each workload</title>",
        *elements(results), "</svg>\n"])
