"""Finds the allocators to compare."""
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .common import TOOLS, BenchError, select

BASELINE = "glibc"
PRODUCT = "pinmalloc"
SYSTEM_PEERS = {
    "jemalloc": "libjemalloc.so.2",
    "mimalloc": "libmimalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
}
# These lie in the folder of peers. `make bench-peers` fetches all but snmalloc.
FETCHED_PEERS = {
    "mimalloc-new": "lib/libmimalloc-forward.so",
    "tcmalloc-new": "lib/libtcmalloc_minimal.so",
    "snmalloc": "lib/libsnmallocshim.so",
}
DEFAULT_PEERS = [BASELINE, *SYSTEM_PEERS, *FETCHED_PEERS]

# Each peer also runs as a site would tune it: with huge pages, and with release switched off.
Settings = tuple[tuple[str, str], ...]
TUNED = "-tuned"
TCMALLOC_TUNING = (("TCMALLOC_RELEASE_RATE", "0"),)
TUNINGS: dict[str, Settings] = {
    BASELINE: (("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:"
                f"glibc.malloc.trim_threshold={2 ** 40}:glibc.malloc.top_pad={2 ** 24}"),),
    "jemalloc": (("MALLOC_CONF", "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1"),),
    "mimalloc": (("MIMALLOC_LARGE_OS_PAGES", "1"), ("MIMALLOC_ALLOW_DECOMMIT", "0"),
                 ("MIMALLOC_PAGE_RESET", "0"), ("MIMALLOC_PURGE_DELAY", "-1")),
    "tcmalloc": TCMALLOC_TUNING,
    "mimalloc-new": (("MIMALLOC_ALLOW_THP", "1"), ("MIMALLOC_PURGE_DELAY", "-1")),
    "tcmalloc-new": TCMALLOC_TUNING,
    "snmalloc": (),
}
TUNED_PEERS = [name + TUNED for name in DEFAULT_PEERS]
PEERS = DEFAULT_PEERS + TUNED_PEERS


@dataclass(frozen=True)
class Allocator:
    name: str
    library: Path | None  # None for glibc's own.
    settings: Settings = ()
    helper: Path | None = None  # Preloaded ahead of the library.


def tuned(peer: Allocator) -> Allocator:
    needs_help = peer.name.startswith(("tcmalloc", "snmalloc"))
    helper = TOOLS / "libhuge-pages.so" if needs_help else None
    return Allocator(peer.name + TUNED, peer.library, TUNINGS[peer.name], helper)


def system_library(soname: str) -> Path | None:
    """Asks the loader, which knows the folders of this architecture."""
    listing = subprocess.run([TOOLS / "measure"], capture_output=True, text=True, check=False,
                             env={"LD_PRELOAD": soname, "LD_TRACE_LOADED_OBJECTS": "1"}).stdout
    for words in map(str.split, listing.splitlines()):
        if words[:2] == [soname, "=>"]:
            return Path(words[2])
    return None


def extra_allocator(argument: str) -> Allocator:
    name, _, path = argument.partition("=")
    if not name or not Path(path).is_file():
        raise BenchError(f"--library needs NAME=PATH with an existing file, not '{argument}'")
    return Allocator(name, Path(path).resolve())


def find_allocators(patterns: Sequence[str], extras: Sequence[str], peers: Path,
                    with_tuned: bool = False) -> list[Allocator]:
    libraries = {name: system_library(soname) for name, soname in SYSTEM_PEERS.items()}
    libraries |= {name: peers.resolve() / path for name, path in FETCHED_PEERS.items()}
    libraries[PRODUCT] = Path(".libs/libpinmalloc.so").resolve()
    known = [Allocator(name, libraries.get(name)) for name in [BASELINE, *libraries]]
    if with_tuned:
        known += [tuned(peer) for peer in known if peer.name in TUNINGS]
    chosen = select([allocator.name for allocator in known], patterns, "allocator")
    found = []
    for allocator in (allocator for allocator in known if allocator.name in chosen):
        name, library = allocator.name, allocator.library
        if name.startswith(BASELINE) or (library and library.is_file()):
            found.append(allocator)
        elif name in patterns or name == PRODUCT:
            raise BenchError(f"the library of {name} is missing")
        else:
            print(f"skipping {name}: {library or 'its library'} is missing", file=sys.stderr)
    for extra in map(extra_allocator, extras):
        if extra.name in [*PEERS, *(allocator.name for allocator in found)]:
            raise BenchError(f"the name '{extra.name}' is taken")
        found.append(extra)
    if not found:
        raise BenchError("none of the chosen allocators is installed")
    return found
