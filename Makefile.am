# Each folder describes itself in a local.mk, which appends to the lists below.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include
if ASSERTIONS
AM_CPPFLAGS += -DPINMALLOC_ASSERTIONS
endif
AM_CFLAGS = $(WARNING_FLAGS)
AM_CXXFLAGS = -std=c++20 $(WARNING_FLAGS)

# The libraries need no C++ run time: a preloaded libstdc++ would break programs that ship a newer
# one. Linking with the C compiler, and with no symbol left undefined, keeps it so.
LIBRARY_CXXFLAGS = $(AM_CXXFLAGS) $(COMPILE_ONCE) -fno-exceptions -fno-rtti -fno-threadsafe-statics \
    -fasynchronous-unwind-tables -fvisibility=hidden -fvisibility-inlines-hidden -fno-plt -fdata-sections
LINK_LIBRARY = $(LIBTOOL) $(AM_V_lt) --tag=CC --mode=link $(CC) $(CFLAGS) $(LDFLAGS) \
    $(SORT_SECTIONS) -Wl,-z,defs -Wl,-z,now -Wl,-z,nodelete $(if $(filter-out libpinmalloc.la,$@),$(FIND_SIBLINGS)) -o $@
FIND_SIBLINGS = -Wl,-rpath,'$$ORIGIN'

# These ask whether a weak reference was resolved, and GCC's link-time optimiser makes such ones strong.
malloc/api/%.lo: override CXXFLAGS += -fno-lto
# Each fast path then lies in as few cache lines as it can.
malloc/api/%.lo: override CXXFLAGS += -falign-functions=64
%-search_order.lo: override CXXFLAGS += -fno-lto
# Distributions turn on libstdc++'s bounds checks, which would add a third to malloc and free.
malloc/api/%.lo: override CXXFLAGS += -Wp,-U_GLIBCXX_ASSERTIONS

lib_LTLIBRARIES = libpinmalloc.la
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
pkginclude_HEADERS = include/pinmalloc/pinmalloc.h include/pinmalloc/malloc_wrapper.h
pkgconfig_DATA = pinmalloc.pc
TESTS =
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md docs bootstrap
CLEANFILES = libpinmalloc.exports

# The parts of libpinmalloc, and the files that list the symbols which each may export.
libpinmalloc_la_SOURCES =
libpinmalloc_la_LIBADD =
export_lists =

libpinmalloc_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
libpinmalloc_la_LINK = $(LINK_LIBRARY) -version-info 0:0:0 -export-symbols libpinmalloc.exports \
    $(wrapper_link_flags)
EXTRA_libpinmalloc_la_DEPENDENCIES = libpinmalloc.exports
dist_noinst_DATA = $(export_lists)

libpinmalloc.exports: $(export_lists) config.h
	$(AM_V_GEN)sed '/^#/d; /^$$/d' $(filter %.txt,$^) >$@

.PHONY: all-programs lint
# `all` runs a make of its own, which would race with other prerequisites.
all-programs: all
	$(MAKE) $(AM_MAKEFLAGS) all-am $(check_PROGRAMS) $(EXTRA_PROGRAMS)
lint:
	$(srcdir)/.ci/lint

include base/local.mk
include elf/local.mk
include dispatch/local.mk
include hooks/local.mk
include malloc/local.mk
include insight/local.mk
include runtime/local.mk
include cache/local.mk
include compat/verbs/local.mk
include compat/dmtcp/local.mk
include compat/feeder/local.mk
include compat/libfabric/local.mk
include compat/openmpi/local.mk
include compat/ucx/local.mk
include compat/lam/local.mk
include compat/ptmalloc/local.mk
include compat/ucm/local.mk
include tools/local.mk
include packaging/local.mk
include bench/local.mk
include examples/demo/local.mk
include tests/local.mk
include examples/verbs/local.mk
