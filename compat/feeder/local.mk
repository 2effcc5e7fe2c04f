libpinmalloc_la_SOURCES += compat/feeder/feeder.cc compat/feeder/registrations.cc \
    compat/feeder/registrations.h compat/feeder/stack.h
