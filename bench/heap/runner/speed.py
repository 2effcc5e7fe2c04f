"""Times every workload under every allocator, interleaved."""
import contextlib
import math
import mmap
import os
import platform
import random
import re
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .allocators import BASELINE, DEFAULT_PEERS, Allocator
from .common import BenchError
from .process import CommandFailed, run
from .results import CONTROL, Results
from .workloads import Commands

UNKNOWN_PEAK_MIB = 512


def describe_rights() -> str:
    cap_ipc_lock = 1 << 14
    held = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if limit == resource.RLIM_INFINITY or (held and int(held[1], 16) & cap_ipc_lock):
        return "no limit on locked memory"
    return f"{limit / 2 ** 20:g} MiB lockable"


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    huge_pages = re.search(r"\[(\w+)\]", setting.read_text()) if setting.exists() else None
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"Linux {platform.release().split('-')[0]}, {' '.join(platform.libc_ver())}, "
            f"transparent huge pages: {huge_pages[1] if huge_pages else 'none'}, "
            f"{describe_rights()}")


def warm_free_memory(mib: float) -> None:
    """Touches and frees the pages that the next process is likely to get.

    A virtual machine may hand idle free pages to its host, and then faults them in many times more
    slowly. Which run met such pages would be a lottery.
    """
    with mmap.mmap(-1, round(mib * 2 ** 20), flags=mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):  # The kernel may have no huge pages.
            memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1


class Session:
    def __init__(self, commands: Commands, allocators: Sequence[Allocator], control: bool,
                 seconds: float) -> None:
        self.seconds = seconds
        self.commands = commands
        self.allocators = list(allocators)
        self.outputs: dict[str, str] = {}
        self.random = random.Random(0)
        libraries = {allocator.name: allocator.library.resolve().name if allocator.library
                     else "libc" for allocator in allocators}
        self.results = Results(describe_machine(), libraries, controlled=None)
        peers = [allocator for allocator in allocators if allocator.name in DEFAULT_PEERS]
        if control and peers:
            self.results.controlled = peers[-1].name
            self.allocators.append(replace(peers[-1], name=CONTROL))

    def excuse(self, workload: str, allocator: str, error: CommandFailed) -> None:
        """The run outlives a peer's bug, as long as another peer is left to compare with."""
        peer = self.results.controlled if allocator == CONTROL else allocator
        working = self.results.working_peers(workload)
        if peer is None or peer == BASELINE or peer not in working or len(working) == 1:
            raise error
        print(error, file=sys.stderr)
        self.results.failures.setdefault(workload, []).append(peer)

    def time_once(self, workload: str, allocator: Allocator) -> float:
        """Returns the seconds that it took, which are infinite for a peer that has failed."""
        if self.results.failed(workload, allocator.name):
            return math.inf
        samples = self.results.samples.setdefault(workload, {})
        peaks = [sample["rss"] for runs in samples.values() for sample in runs]
        warm_free_memory(1.5 * max(peaks) if peaks else UNKNOWN_PEAK_MIB)
        try:
            result = run(allocator, self.commands[workload])
        except CommandFailed as error:
            self.excuse(workload, allocator.name, error)
            return math.inf
        if result.output != self.outputs.setdefault(workload, result.output):
            raise BenchError(f"the output of {workload} changed under {allocator.name}")
        samples.setdefault(allocator.name, []).append(
            {"cpu": result.cpu, "wall": result.wall, "rss": result.rss})
        return result.wall

    def time_workload(self, workload: str) -> None:
        """Allocators take turns, in ever new orders, until each has had its seconds.

        So the fastest, whose runs are the most easily disturbed, gets the most of them.
        """
        spent = dict.fromkeys(self.allocators, 0.0)
        waiting = self.allocators
        while waiting:
            for allocator in self.random.sample(waiting, len(waiting)):
                spent[allocator] += self.time_once(workload, allocator)
            waiting = [allocator for allocator in waiting if spent[allocator] < self.seconds]

    def time_rounds(self, rounds: int, max_rounds: int, minutes: float) -> Results:
        """After `rounds`, only the workloads on which the control disagrees go on.

        After the first round, no workload starts that would end later than `minutes` from now.
        """
        deadline = time.monotonic() + 60 * minutes
        lengths: dict[str, float] = {}
        for number in range(1, max(rounds, max_rounds) + 1):
            workloads = list(self.commands) if number <= rounds else self.results.unsettled()
            if not workloads:
                break
            print(f"round {number}: {len(workloads)} workloads", file=sys.stderr)
            for workload in workloads:
                start = time.monotonic()
                if number > 1 and start + lengths[workload] > deadline:
                    return self.results
                self.time_workload(workload)
                lengths[workload] = time.monotonic() - start
        return self.results
