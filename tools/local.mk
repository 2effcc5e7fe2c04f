# The command does not link libpinmalloc: it must start where that library cannot.
bin_PROGRAMS += tools/pinmalloc
tools_pinmalloc_CPPFLAGS = $(AM_CPPFLAGS)
tools_pinmalloc_LDADD = base/libbase.la
tools_pinmalloc_SOURCES = \
    tools/doctor/doctor.cc \
    tools/doctor/findings.cc tools/doctor/findings.h \
    tools/doctor/machine.cc tools/doctor/machine.h \
    tools/doctor/stacks.cc tools/doctor/stacks.h \
    tools/launch/preload.cc tools/launch/preload.h \
    tools/launch/program.cc tools/launch/program.h \
    tools/main/commands.h \
    tools/main/main.cc \
    tools/run/heap_debuggers.cc tools/run/heap_debuggers.h \
    tools/run/run.cc
dist_man_MANS = tools/pinmalloc.1

# Where the libraries are installed, as seen from the command, so that a prefix can be moved.
tools_pinmalloc_CPPFLAGS += -DLIBDIR='"$(libdir)"' -DBINDIR='"$(bindir)"'
