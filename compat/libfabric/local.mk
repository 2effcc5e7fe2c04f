libpinmalloc_la_SOURCES += compat/libfabric/abi.h compat/libfabric/stack.cc
