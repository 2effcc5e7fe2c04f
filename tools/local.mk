# The command does not link libpinmalloc: it must start where that library cannot.
bin_PROGRAMS += tools/pinmalloc
tools_pinmalloc_CPPFLAGS = $(AM_CPPFLAGS)
tools_pinmalloc_LDADD = base/libbase.la
tools_pinmalloc_SOURCES = \
    tools/commands.h \
    tools/doctor.cc \
    tools/findings.cc tools/findings.h \
    tools/heap_debuggers.cc tools/heap_debuggers.h \
    tools/machine.cc tools/machine.h \
    tools/main.cc \
    tools/preload.cc tools/preload.h \
    tools/program.cc tools/program.h \
    tools/run.cc
dist_man_MANS = tools/pinmalloc.1

# Where the libraries are installed, as seen from the command, so that a prefix can be moved.
tools_pinmalloc_CPPFLAGS += -DLIBDIR='"$(libdir)"' -DBINDIR='"$(bindir)"'
