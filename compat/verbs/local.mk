EXTRA_DIST += compat/verbs/versions.awk

if HAVE_VERBS
lib_LTLIBRARIES += libpinmalloc-verbs.la
libpinmalloc_verbs_la_SOURCES = \
    compat/verbs/calls.cc compat/verbs/calls.def \
    compat/verbs/contexts.cc compat/verbs/contexts.h \
    compat/verbs/control.h \
    compat/verbs/domains.cc compat/verbs/domains.h \
    compat/verbs/handles.cc compat/verbs/handles.h \
    compat/verbs/newer.h \
    compat/verbs/original.h \
    compat/verbs/own_calls.cc \
    compat/verbs/registrations.cc compat/verbs/registrations.h
libpinmalloc_verbs_la_CXXFLAGS = $(LIBRARY_CXXFLAGS) $(VERBS_CFLAGS)
libpinmalloc_verbs_la_LIBADD = elf/libobjects.la base/libbase.la libpinmalloc-cache.la libpinmalloc.la
# It works by coming before libibverbs in the loader's search, so an archive would be of no use.
libpinmalloc_verbs_la_LINK = $(LINK_LIBRARY) -shared -version-info 0:0:0 \
    -Wl,--version-script=libpinmalloc-verbs.versions
EXTRA_libpinmalloc_verbs_la_DEPENDENCIES = libpinmalloc-verbs.versions
CLEANFILES += libpinmalloc-verbs.versions

libpinmalloc-verbs.versions: compat/verbs/versions.awk compat/verbs/calls.def
	$(AM_V_GEN)$(AWK) -f $^ >$@
endif
