# The programs are not linked with libpinmalloc, so that the rows for glibc really run on glibc.
EXTRA_DIST += examples/demo/demo.sh
.PHONY: demo

if HAVE_URING
noinst_PROGRAMS += examples/demo/transfers examples/demo/releases
examples_demo_transfers_SOURCES = \
    examples/demo/transfers.c examples/demo/pin_cache.c examples/demo/pin_cache.h
examples_demo_transfers_CFLAGS = $(AM_CFLAGS) $(URING_CFLAGS)
examples_demo_transfers_LDADD = $(URING_LIBS)
examples_demo_releases_SOURCES = examples/demo/releases.c

demo: libpinmalloc.la examples/demo/transfers examples/demo/releases
	@bash $(srcdir)/examples/demo/demo.sh examples/demo .libs/libpinmalloc.so
else
demo:
	@echo 'The demo needs liburing 2.2 or later (liburing-dev or liburing-devel).' >&2; exit 1
endif
