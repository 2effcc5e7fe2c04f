# The command does not link libpinmalloc: it must start where that library cannot.
bin_PROGRAMS += tools/pinmalloc
tools_pinmalloc_CPPFLAGS = $(AM_CPPFLAGS)
tools_pinmalloc_LDADD = base/libbase.la
tools_pinmalloc_SOURCES = \
    tools/compare/compare.cc \
    tools/compare/trial.cc tools/compare/trial.h \
    tools/compare/verdict.cc tools/compare/verdict.h \
    tools/doctor/doctor.cc \
    tools/doctor/findings.cc tools/doctor/findings.h \
    tools/doctor/machine.cc tools/doctor/machine.h \
    tools/doctor/stacks.cc tools/doctor/stacks.h \
    tools/launch/heap_debuggers.cc tools/launch/heap_debuggers.h \
    tools/launch/preload.cc tools/launch/preload.h \
    tools/launch/program.cc tools/launch/program.h \
    tools/main/commands.h \
    tools/main/main.cc \
    tools/main/words.cc tools/main/words.h \
    tools/run/run.cc
dist_man_MANS = tools/pinmalloc.1

# Where the libraries are installed, as seen from the command, so that a prefix can be moved.
tools_pinmalloc_CPPFLAGS += -DLIBDIR='"$(libdir)"' -DBINDIR='"$(bindir)"'

if HAVE_JANSSON
tools_pinmalloc_CPPFLAGS += $(JANSSON_CFLAGS) $(DW_CFLAGS)
tools_pinmalloc_LDADD += $(JANSSON_LIBS) $(DW_LIBS)
tools_pinmalloc_SOURCES += \
    tools/report/advice.cc \
    tools/report/calls.cc tools/report/calls.h \
    tools/report/html.cc \
    tools/report/input.cc tools/report/input.h \
    tools/report/json.cc \
    tools/report/json_value.h \
    tools/report/profile.cc \
    tools/report/records.cc \
    tools/report/report.cc \
    tools/report/sites.cc tools/report/sites.h \
    tools/report/summary.cc tools/report/summary.h \
    tools/report/symbols.h \
    tools/report/text.cc
if HAVE_DW
tools_pinmalloc_SOURCES += tools/report/symbols.cc
else
tools_pinmalloc_SOURCES += tools/report/no_symbols.cc
endif
else
tools_pinmalloc_SOURCES += tools/report/no_report.cc
endif
