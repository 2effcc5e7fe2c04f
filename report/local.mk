# This replaces no function of libc, so tests can link it as plain objects.
noinst_LTLIBRARIES += report/libreport.la
libpinmalloc_la_LIBADD += report/libreport.la

report_libreport_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
report_libreport_la_SOURCES = \
    report/coverage.cc report/coverage.h \
    report/dispatcher.cc report/dispatcher.h \
    report/fork_turns.h \
    report/gate.cc report/gate.h \
    report/handler_table.h \
    report/last_error.cc report/last_error.h \
    report/marks.h \
    report/participants.cc report/participants.h \
    report/quiesce.cc report/quiesce.h \
    report/release_queue.cc report/release_queue.h \
    report/report_set.cc report/report_set.h \
    report/subscribers.cc report/subscribers.h \
    report/thread_record.cc report/thread_record.h \
    report/watchers.h
