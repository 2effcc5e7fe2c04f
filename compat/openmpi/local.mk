libpinmalloc_la_SOURCES += compat/openmpi/stack.cc
