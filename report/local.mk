# This replaces no function of libc, so tests can link it as plain objects.
noinst_LTLIBRARIES += report/libreport.la
libpinmalloc_la_LIBADD += report/libreport.la

report_libreport_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
report_libreport_la_SOURCES = \
    report/dispatcher.cc report/dispatcher.h \
    report/failure.cc report/failure.h \
    report/gate.cc report/gate.h \
    report/occupancy.h \
    report/quiesce.cc report/quiesce.h \
    report/registrations.cc report/registrations.h \
    report/report_set.cc report/report_set.h \
    report/seats.h \
    report/subscribers.cc report/subscribers.h \
    report/watchers.h
