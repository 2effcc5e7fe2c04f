libpinmalloc_la_SOURCES += compat/ucx/stack.cc
