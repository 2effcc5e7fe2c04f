"""What bindings do with CDLL("libc.so.6"). Run it with pinmalloc preloaded."""
import ctypes
from ctypes import c_char_p, c_size_t, c_void_p

libc = ctypes.CDLL("libc.so.6")
program = ctypes.CDLL(None)
for library in libc, program:
    library.malloc.restype = library.realloc.restype = library.strdup.restype = c_void_p
    library.malloc.argtypes = library.malloc_trim.argtypes = [c_size_t]
    library.realloc.argtypes = [c_void_p, c_size_t]
    library.strdup.argtypes = [c_char_p]
    library.free.argtypes = [c_void_p]


def resident_pages():
    with open("/proc/self/statm") as figures:
        return int(figures.read().split()[1])


# libc makes this block with the malloc that the program uses.
text = libc.realloc(libc.strdup(b"the caller must free this"), 1 << 20)
assert ctypes.string_at(text) == b"the caller must free this"
libc.free(text)
program.free(libc.malloc(100))

# So little is retained whatever the limits are, and only a trim gives it back.
SIZE = 160 << 10
start = resident_pages()
blocks = [ctypes.memset(program.malloc(SIZE), 1, SIZE) for _ in range(100)]
grown = resident_pages() - start
for block in blocks:
    libc.free(block)
assert libc.malloc_trim(0) == 1
assert resident_pages() - start < grown / 4
