libpinmalloc_la_SOURCES += \
    profile/call_frames.cc profile/call_frames.h \
    profile/file.cc profile/file.h \
    profile/fingerprint.h \
    profile/lottery.cc profile/lottery.h \
    profile/objects.cc profile/objects.h \
    profile/pace.h \
    profile/profiler.cc profile/profiler.h \
    profile/sites.cc profile/sites.h \
    profile/unwinder.cc profile/unwinder.h
