export_lists += compat/dmtcp/exports.txt
libpinmalloc_la_SOURCES += compat/dmtcp/abi.h compat/dmtcp/heap_layer.h compat/dmtcp/plugin.cc
if MANAGER_BUNDLED
libpinmalloc_la_SOURCES += compat/dmtcp/heap_layer.cc
endif
