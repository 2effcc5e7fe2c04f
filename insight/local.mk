libpinmalloc_la_SOURCES += \
    insight/statistics/counters.cc insight/statistics/counters.h \
    insight/statistics/figures.h \
    insight/statistics/file.cc insight/statistics/file.h \
    insight/statistics/host.h \
    insight/statistics/identity.cc insight/statistics/identity.h \
    insight/statistics/processes.cc insight/statistics/processes.h \
    insight/statistics/record.cc insight/statistics/record.h \
    insight/statistics/request_signal.cc insight/statistics/request_signal.h \
    insight/statistics/standard_error.cc insight/statistics/standard_error.h \
    insight/statistics/statistics.cc insight/statistics/statistics.h \
    insight/statistics/timeline.h

if MANAGER_BUNDLED
libpinmalloc_la_SOURCES += \
    insight/profile/call_frames.cc insight/profile/call_frames.h \
    insight/profile/file.cc insight/profile/file.h \
    insight/profile/fingerprint.h \
    insight/profile/lottery.cc insight/profile/lottery.h \
    insight/profile/objects.cc insight/profile/objects.h \
    insight/profile/pace.h \
    insight/profile/profiler.cc insight/profile/profiler.h \
    insight/profile/sites.cc insight/profile/sites.h \
    insight/profile/unwinder.cc insight/profile/unwinder.h
endif
