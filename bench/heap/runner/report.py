"""The speed results as Markdown: a table for each metric, and a verdict for each target."""
from collections.abc import Iterator
from statistics import geometric_mean

from .allocators import BASELINE
from .common import markdown_table, verdict
from .results import AGREEMENT, CONTROL, LARGE_MIB, METRICS, TIMES, Results

# The ratios that pinmalloc must stay within, against the peers tuned or not.
MEAN_CPU_LIMIT = 0.90
WORST_TIME_LIMIT = 1.15
MEAN_RSS_LIMIT = 1.10
LARGE_WORST_RSS_LIMIT = 1.5


def ratio_columns(results: Results, metric: str) -> dict[str, list[float]]:
    workloads = results.workloads
    columns = {name: [results.ratio(workload, name, metric) for workload in workloads]
               for name in results.allocators if name != results.baseline}
    if metric in TIMES and len(results.peers) > 1:
        for name in results.candidates:
            columns[f"{name} ÷ best"] = [results.ratio_to_best(workload, name, metric)
                                         for workload in workloads]
    if metric in TIMES and results.controlled:
        columns[CONTROL] = [results.ratio(workload, CONTROL, metric, results.controlled)
                            for workload in workloads]
    return columns


def table(results: Results, metric: str) -> str:
    columns = ratio_columns(results, metric)
    unit, digits = ("s", 3) if metric in TIMES else ("MiB", 0)
    rows = [[workload, f"{results.figure(workload, results.baseline, metric):.{digits}f}",
             *("failed" if results.failed(workload, name) else f"{column[index]:.2f}"
               for name, column in columns.items())]
            for index, workload in enumerate(results.workloads)]
    rows.append(["geometric mean", "",
                 *(f"{geometric_mean(column):.2f}" for column in columns.values())])
    if metric == "rss" and (large := results.large_workloads):
        rows.append([f"of those over {LARGE_MIB} MiB", "",
                     *(f"{results.mean_ratio(name, metric, large):.2f}" for name in columns)])
    return markdown_table(["workload", f"{results.baseline}, {unit}", *columns], rows)


def time_verdicts(results: Results, name: str) -> Iterator[str]:
    best = min(results.peers, key=lambda peer: results.mean_ratio(peer, "cpu"))
    mean = results.mean_ratio(name, "cpu") / results.mean_ratio(best, "cpu")
    yield verdict("mean CPU time ÷ the best single peer's", mean, MEAN_CPU_LIMIT, best)
    for metric in TIMES:
        ratios = {workload: results.ratio_to_best(workload, name, metric)
                  for workload in results.workloads}
        behind = [f"{results.best_peer(workload, metric)} on {workload} {ratio:.2f}"
                  for workload, ratio in sorted(ratios.items(), key=lambda item: -item[1])
                  if ratio > 1]
        yield verdict(f"{METRICS[metric]} ÷ the workload's best peer's, at worst",
                      max(ratios.values()), WORST_TIME_LIMIT,
                      f"ahead: {', '.join(behind) or 'no peer'}")


def memory_verdicts(results: Results, name: str) -> Iterator[str]:
    yield verdict("mean peak RSS ÷ glibc's", results.mean_ratio(name, "rss"), MEAN_RSS_LIMIT)
    if large := results.large_workloads:
        subject = f"peak RSS ÷ glibc's, over {LARGE_MIB} MiB"
        worst = max(large, key=lambda workload: results.ratio(workload, name, "rss"))
        yield verdict(f"{subject}, at worst", results.ratio(worst, name, "rss"),
                      LARGE_WORST_RSS_LIMIT, worst)


def sections(results: Results) -> Iterator[str]:
    yield (f"{results.machine}. Of {min(results.run_counts)} to {max(results.run_counts)} runs, "
           "times are the mean of the faster half, and sizes the median.")
    for workload, peers in results.failures.items():
        yield f"{' and '.join(peers)} failed on {workload}, and counts there as the best peer."
    for metric, title in METRICS.items():
        yield f"### {title} ÷ {results.baseline}'s\n\n{table(results, metric)}"
    for name in results.candidates if results.peers else []:
        lines = list(time_verdicts(results, name))
        if results.baseline == BASELINE:
            lines += memory_verdicts(results, name)
        yield f"### Targets for {name}\n\n" + "\n".join(lines)
    if results.controlled:
        yield "### Noise\n\n" + verdict(
            f"{results.controlled} against itself, at worst",
            max(map(results.noise, results.workloads)), AGREEMENT, ", ".join(results.unsettled()))


def markdown(results: Results) -> str:
    parts = list(sections(results.view(tuned=False)))
    if results.has_tuned_peers:
        parts += ["## Beside the tuned peers", *sections(results.view(tuned=True))]
    return "\n\n".join(parts) + "\n"
