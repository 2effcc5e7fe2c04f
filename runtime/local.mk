export_lists += runtime/exports.txt
libpinmalloc_la_SOURCES += \
    runtime/api.cc \
    runtime/memory_manager.h \
    runtime/probes.cc runtime/probes.h \
    runtime/self_test.cc runtime/self_test.h \
    runtime/setting_warnings.cc \
    runtime/statistics.cc \
    runtime/statistics_file.cc runtime/statistics_file.h \
    runtime/watching.cc runtime/watching.h

# One implementation of memory_manager.h, chosen by --with-memory-manager.
if MANAGER_BUNDLED
libpinmalloc_la_SOURCES += runtime/manager_bundled.cc runtime/fork.cc
endif

if MANAGER_JEMALLOC
export_lists += runtime/jemalloc_exports.txt
libpinmalloc_la_SOURCES += runtime/manager_jemalloc.cc
libpinmalloc_la_LIBADD += $(JEMALLOC_ARCHIVE)
AM_CPPFLAGS += $(JEMALLOC_CFLAGS)
endif

if MANAGER_EXTERNAL
libpinmalloc_la_SOURCES += runtime/manager_external.cc
endif

if MANAGER_NONE
libpinmalloc_la_SOURCES += runtime/manager_none.cc
endif
