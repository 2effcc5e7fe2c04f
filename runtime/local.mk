export_lists += runtime/exports.txt
pkginclude_HEADERS += include/pinmalloc/queue.h
libpinmalloc_la_SOURCES += \
    runtime/api.cc \
    runtime/compat.h \
    runtime/memory_manager.h \
    runtime/private_table.h \
    runtime/probes.cc runtime/probes.h \
    runtime/process.cc \
    runtime/queue_api.cc \
    runtime/self_test.cc runtime/self_test.h \
    runtime/watching.cc runtime/watching.h

# One implementation of memory_manager.h, chosen by --with-memory-manager.
if MANAGER_BUNDLED
libpinmalloc_la_SOURCES += runtime/manager_bundled.cc
else
if MANAGER_JEMALLOC
export_lists += runtime/jemalloc_exports.txt
libpinmalloc_la_SOURCES += runtime/manager_jemalloc.cc
libpinmalloc_la_LIBADD += $(JEMALLOC_ARCHIVE)
AM_CPPFLAGS += $(JEMALLOC_CFLAGS)
else
libpinmalloc_la_SOURCES += runtime/manager_absent.cc
endif
endif
