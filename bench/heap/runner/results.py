"""The raw samples of a run, and the statistics that the table, chart and verdicts share."""
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean, geometric_mean, median

from .allocators import BASELINE, PEERS, TUNED_PEERS
from .common import BenchError

CONTROL = "control"
AGREEMENT = 1.05
LARGE_MIB = 50
TIMES = ("cpu", "wall")
METRICS = {"cpu": "CPU time", "wall": "Wall time", "rss": "Peak RSS"}


@dataclass
class Results:
    machine: str
    libraries: dict[str, str]  # By allocator, without the control.
    controlled: str | None  # The peer that also ran under the name CONTROL.
    # Workload, then allocator, then one value of each metric for every run.
    samples: dict[str, dict[str, list[dict[str, float]]]] = field(default_factory=dict)
    # By workload, the peers that failed it.
    failures: dict[str, list[str]] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            return Results(**json.loads(path.read_text()))
        except (ValueError, TypeError) as error:
            raise BenchError(f"{path} holds no results of this benchmark: {error}") from error

    def view(self, tuned: bool) -> "Results":
        """With only the tuned peers, or only the others. The baseline is in both."""
        kept = {name: library for name, library in self.libraries.items()
                if name == BASELINE or name not in PEERS or (name in TUNED_PEERS) == tuned}
        return replace(self, libraries=kept, controlled=None if tuned else self.controlled)

    @property
    def has_tuned_peers(self) -> bool:
        return any(name in TUNED_PEERS for name in self.libraries)

    @property
    def workloads(self) -> list[str]:
        return list(self.samples)

    @property
    def allocators(self) -> list[str]:
        return list(self.libraries)

    @property
    def baseline(self) -> str:
        return BASELINE if BASELINE in self.libraries else self.allocators[0]

    @property
    def peers(self) -> list[str]:
        return [name for name in self.libraries if name in PEERS]

    @property
    def candidates(self) -> list[str]:
        """The builds of pinmalloc."""
        return [name for name in self.libraries if name not in PEERS]

    @property
    def large_workloads(self) -> list[str]:
        return [workload for workload in self.samples
                if self.figure(workload, self.baseline, "rss") > LARGE_MIB]

    @property
    def run_counts(self) -> list[int]:
        return [len(runs) for samples in self.samples.values() for runs in samples.values()]

    def failed(self, workload: str, allocator: str) -> bool:
        peer = self.controlled if allocator == CONTROL else allocator
        return peer in self.failures.get(workload, [])

    def working_peers(self, workload: str) -> list[str]:
        return [peer for peer in self.peers if not self.failed(workload, peer)]

    def figure(self, workload: str, allocator: str, metric: str) -> float:
        """A peer that failed gets the best peer's figure: its failure never flatters pinmalloc."""
        if self.failed(workload, allocator):
            allocator = self.best_peer(workload, metric)
        values = sorted(sample[metric] for sample in self.samples[workload][allocator])
        # A disturbance only ever adds time, so the slower half of the runs says least.
        return fmean(values[:(len(values) + 1) // 2]) if metric in TIMES else median(values)

    def ratio(self, workload: str, allocator: str, metric: str, base: str | None = None) -> float:
        return (self.figure(workload, allocator, metric)
                / self.figure(workload, base or self.baseline, metric))

    def mean_ratio(self, allocator: str, metric: str, workloads: Sequence[str] = ()) -> float:
        return geometric_mean(self.ratio(workload, allocator, metric)
                              for workload in workloads or self.workloads)

    def best_peer(self, workload: str, metric: str) -> str:
        return min(self.working_peers(workload),
                   key=lambda peer: self.figure(workload, peer, metric))

    def ratio_to_best(self, workload: str, allocator: str, metric: str) -> float:
        return self.ratio(workload, allocator, metric, self.best_peer(workload, metric))

    def noise(self, workload: str) -> float:
        """How far one peer's two timings are apart, as a ratio of at least 1."""
        ratios = [self.ratio(workload, CONTROL, metric, self.controlled) for metric in TIMES]
        return max(*ratios, 1 / min(ratios))

    def unsettled(self) -> list[str]:
        return [name for name in self.samples if self.controlled and self.noise(name) > AGREEMENT]
