lib_LTLIBRARIES += libpinmalloc-ucm.la
pkgconfig_DATA += pinmalloc-ucm.pc
libpinmalloc_ucm_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
libpinmalloc_ucm_la_SOURCES = \
    compat/ucm/abi.h \
    compat/ucm/api.cc \
    compat/ucm/calls.cc \
    compat/ucm/devices.cc compat/ucm/devices.h \
    compat/ucm/events.cc compat/ucm/events.h \
    compat/ucm/handlers.cc compat/ucm/handlers.h \
    compat/ucm/neighbour.h \
    compat/ucm/options.cc compat/ucm/options.h \
    compat/ucm/self_test.cc compat/ucm/self_test.h
libpinmalloc_ucm_la_LIBADD = base/libbase.la libpinmalloc.la
libpinmalloc_ucm_la_LINK = $(LINK_LIBRARY) -version-info 0:0:0 \
    -export-symbols libpinmalloc-ucm.exports
EXTRA_libpinmalloc_ucm_la_DEPENDENCIES = libpinmalloc-ucm.exports
EXTRA_DIST += compat/ucm/exports.txt
CLEANFILES += libpinmalloc-ucm.exports

libpinmalloc-ucm.exports: compat/ucm/exports.txt
	$(AM_V_GEN)cp $< $@
