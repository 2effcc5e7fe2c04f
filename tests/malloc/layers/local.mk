check_PROGRAMS += tests/malloc/layers/misuse
TESTS += tests/malloc/layers/checker_test.sh
EXTRA_DIST += tests/malloc/layers/checker_test.sh
tests_malloc_layers_misuse_SOURCES = tests/malloc/layers/misuse.c
tests_malloc_layers_misuse_CFLAGS = $(AM_CFLAGS) -fno-builtin -pthread
tests_malloc_layers_misuse_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_layers_misuse_LDADD = libpinmalloc.la

if HAVE_URING
check_PROGRAMS += tests/malloc/layers/in_use
tests_malloc_layers_in_use_SOURCES = tests/malloc/layers/in_use.c
tests_malloc_layers_in_use_CFLAGS = $(AM_CFLAGS) $(URING_CFLAGS) -fno-builtin
tests_malloc_layers_in_use_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_layers_in_use_LDADD = libpinmalloc-cache.la libpinmalloc.la $(URING_LIBS)
endif
