#!/usr/bin/env python3
"""A cache of registrations in Python, kept true by pinmalloc's queue of released ranges.

Usage: queue_cache.py [PATH-OF-LIBPINMALLOC]

A ctypes callback must not be a handler: it would wait for the interpreter's lock inside free().
Here a registration is only a serial number. A real cache would call its device in its place.
"""
import ctypes
import itertools
import mmap
import sys
import threading
from collections.abc import Callable


class Range(ctypes.Structure):
    _fields_ = [("address", ctypes.c_size_t), ("length", ctypes.c_size_t)]


class ReleaseQueue:
    """<pinmalloc/queue.h>"""

    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)
        self._library.pinmalloc_queue_create.restype = ctypes.c_void_p
        self._library.pinmalloc_queue_drain.restype = ctypes.c_size_t
        self._library.pinmalloc_last_error.restype = ctypes.c_char_p
        self._ranges = (Range * 256)()
        self._queue = ctypes.c_void_p(self._library.pinmalloc_queue_create())
        if not self._queue:
            raise OSError(self._library.pinmalloc_last_error().decode())

    def drain(self) -> list[tuple[int, int]]:
        room = ctypes.c_size_t(len(self._ranges))
        count = self._library.pinmalloc_queue_drain(self._queue, self._ranges, room)
        return [(each.address, each.length) for each in self._ranges[:count]]


class Cache:
    def __init__(self, queue: ReleaseQueue, register: Callable[[int, int], int],
                 deregister: Callable[[int], None]) -> None:
        self._queue = queue
        self._register = register
        self._deregister = deregister
        self._keys: dict[tuple[int, int], int] = {}
        # Without it, one thread could look up what another has drained and not yet dropped.
        self._lock = threading.Lock()

    def key_for(self, address: int, length: int) -> int:
        with self._lock:
            # An overflow comes as one range that covers everything, so it needs no code here.
            for released in self._queue.drain():
                self._drop(*released)
            if (address, length) not in self._keys:
                self._keys[address, length] = self._register(address, length)
            return self._keys[address, length]

    def _drop(self, address: int, length: int) -> None:
        for begin, size in list(self._keys):
            if begin < address + length and address < begin + size:
                self._deregister(self._keys.pop((begin, size)))


def main() -> None:
    serials = itertools.count(1)
    cache = Cache(ReleaseQueue(sys.argv[1] if len(sys.argv) > 1 else "libpinmalloc.so.0"),
                  register=lambda address, length: next(serials),
                  deregister=lambda key: print("deregistered", key))
    buffer = mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))

    print("first use:", cache.key_for(address, len(buffer)))
    print("second use:", cache.key_for(address, len(buffer)))
    # The same address gets new pages, by another thread's doing.
    releaser = threading.Thread(target=buffer.madvise, args=[mmap.MADV_DONTNEED])
    releaser.start()
    releaser.join()
    print("after the release:", cache.key_for(address, len(buffer)))


if __name__ == "__main__":
    main()
