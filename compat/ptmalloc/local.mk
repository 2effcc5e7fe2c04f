if MANAGER_BUNDLED
pkginclude_HEADERS += include/pinmalloc/ptmalloc.h
export_lists += compat/ptmalloc/exports.txt
libpinmalloc_la_SOURCES += \
    compat/ptmalloc/hook_variables.cc compat/ptmalloc/hook_variables.h \
    compat/ptmalloc/hook_users.cc compat/ptmalloc/hook_users.h \
    compat/ptmalloc/mallinfo.cc \
    compat/ptmalloc/mallopt.cc compat/ptmalloc/mallopt.h \
    compat/ptmalloc/perturb.cc compat/ptmalloc/perturb.h \
    compat/ptmalloc/start.cc \
    compat/ptmalloc/variants.cc
endif
