EXTRA_DIST += tests/examples/verbs_test.sh

if HAVE_VERBS
check_PROGRAMS += examples/verbs/free-handler
examples_verbs_free_handler_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
examples_verbs_free_handler_LDFLAGS = -no-install
examples_verbs_free_handler_LDADD = libpinmalloc.la $(VERBS_LIBS)
examples_verbs_free_handler_SOURCES = \
    examples/verbs/loopback.c examples/verbs/loopback.h \
    examples/verbs/main.c \
    examples/verbs/mr_cache.c examples/verbs/mr_cache.h

check_PROGRAMS += examples/pool/writes
examples_pool_writes_CFLAGS = $(examples_verbs_free_handler_CFLAGS)
examples_pool_writes_LDFLAGS = -no-install
examples_pool_writes_LDADD = libpinmalloc-cache.la libpinmalloc.la $(VERBS_LIBS)
examples_pool_writes_SOURCES = examples/pool/writes.c examples/verbs/loopback.c

if MANAGER_BUNDLED
VERBS_TESTS += tests/examples/verbs_test.sh
VERBS_TEST_HELPERS += examples/verbs/free-handler examples/pool/writes
endif
endif
