libpinmalloc_la_SOURCES += compat/feeder/feeder.cc compat/feeder/stack.h
