# The core reaches libpinmalloc only through exported functions, so tests can link it as plain objects.
noinst_LTLIBRARIES += cache/libcore.la
cache_libcore_la_CXXFLAGS = $(LIBRARY_CXXFLAGS) $(URING_CFLAGS) $(VERBS_CFLAGS) $(FABRIC_CFLAGS)
cache_libcore_la_SOURCES = \
    cache/api/api.cc \
    cache/api/pool.cc \
    cache/core/cache.cc cache/core/cache.h \
    cache/core/drop.cc cache/core/drop.h \
    cache/core/entry.h \
    cache/core/errors.cc cache/core/errors.h \
    cache/core/growth.cc cache/core/growth.h \
    cache/core/hit.cc cache/core/hit.h \
    cache/core/miss.cc cache/core/miss.h \
    cache/core/monitor.cc cache/core/monitor.h \
    cache/core/piece.h \
    cache/core/posted_releases.h \
    cache/core/process.cc cache/core/process.h \
    cache/core/reader_slots.cc cache/core/reader_slots.h \
    cache/core/registry.cc cache/core/registry.h \
    cache/core/side_thread.cc cache/core/side_thread.h \
    cache/core/tree.h \
    cache/pool/pieces.cc cache/pool/pieces.h \
    cache/pool/pool.cc cache/pool/pool.h

if HAVE_URING
cache_libcore_la_SOURCES += \
    cache/backends/uring.cc \
    cache/backends/user_budget.cc cache/backends/user_budget.h
else
cache_libcore_la_SOURCES += cache/backends/no_uring.cc
endif
if HAVE_FABRIC
cache_libcore_la_SOURCES += cache/backends/fabric.cc
else
cache_libcore_la_SOURCES += cache/backends/no_fabric.cc
endif
if HAVE_VERBS
cache_libcore_la_SOURCES += cache/backends/verbs.cc
else
cache_libcore_la_SOURCES += cache/backends/no_verbs.cc
endif

lib_LTLIBRARIES += libpinmalloc-cache.la
pkginclude_HEADERS += include/pinmalloc/cache.h include/pinmalloc/hold.hpp \
    include/pinmalloc/pool.h include/pinmalloc/pool.hpp
pkgconfig_DATA += pinmalloc-cache.pc
libpinmalloc_cache_la_SOURCES =
libpinmalloc_cache_la_LIBADD = cache/libcore.la base/libbase.la libpinmalloc.la
libpinmalloc_cache_la_LINK = $(LINK_LIBRARY) -version-info 0:0:0 \
    -export-symbols libpinmalloc-cache.exports
EXTRA_libpinmalloc_cache_la_DEPENDENCIES = libpinmalloc-cache.exports
EXTRA_DIST += cache/api/exports.txt
CLEANFILES += libpinmalloc-cache.exports

libpinmalloc-cache.exports: cache/api/exports.txt
	$(AM_V_GEN)cp $< $@
