# This replaces no function of libc, so tests can link it as plain objects.
noinst_LTLIBRARIES += dispatch/libdispatch.la
libpinmalloc_la_LIBADD += dispatch/libdispatch.la

dispatch_libdispatch_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
dispatch_libdispatch_la_SOURCES = \
    dispatch/coverage.cc dispatch/coverage.h \
    dispatch/dispatcher.cc dispatch/dispatcher.h \
    dispatch/fork_turns.h \
    dispatch/gate.cc dispatch/gate.h \
    dispatch/handler_table.h \
    dispatch/last_error.cc dispatch/last_error.h \
    dispatch/marks.h \
    dispatch/participants.cc dispatch/participants.h \
    dispatch/quiesce.cc dispatch/quiesce.h \
    dispatch/release_queue.cc dispatch/release_queue.h \
    dispatch/report_set.cc dispatch/report_set.h \
    dispatch/subscribers.cc dispatch/subscribers.h \
    dispatch/thread_record.cc dispatch/thread_record.h \
    dispatch/watchers.h
