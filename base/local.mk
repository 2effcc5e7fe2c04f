noinst_LTLIBRARIES += base/libbase.la
libpinmalloc_la_LIBADD += base/libbase.la

base_libbase_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
base_libbase_la_SOURCES = \
    base/assert.cc base/assert.h \
    base/attributes.h \
    base/clock.cc base/clock.h \
    base/failure.h \
    base/fence.h \
    base/filter.h \
    base/guards.h \
    base/huge_page_mode.cc base/huge_page_mode.h \
    base/kernel.h \
    base/kernel_file.h \
    base/lifeline.h \
    base/list.h \
    base/lockable.cc base/lockable.h \
    base/manager.h \
    base/maps_file.h \
    base/maps_line.cc base/maps_line.h \
    base/maps_query.h \
    base/message.cc base/message.h \
    base/mutex.h \
    base/only_thread.h \
    base/output.cc base/output.h \
    base/pool.cc base/pool.h \
    base/raw_syscall.h \
    base/readable.h \
    base/relaxed.h \
    base/setting_kinds.h \
    base/setting_problems.cc base/setting_problems.h \
    base/setting_values.cc base/setting_values.h \
    base/settings.cc base/settings.h \
    base/spares.h \
    base/stdio_lock.h \
    base/tally.h \
    base/text.cc base/text.h \
    base/units.h \
    base/userfaultfd.cc base/userfaultfd.h \
    base/utf8.h \
    base/wiped_in_child.h
