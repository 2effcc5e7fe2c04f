# These get their names only in the shared library: see elf/next.h. dlopen and dlsym
# need assembly, and a sanitizer calls dlsym before it can run instrumented code.
wrapped_functions = __cxa_finalize __open64_2 __open_2 __openat64_2 __openat_2 creat creat64 \
    dlclose fopen fopen64 freopen freopen64 open open64 openat openat64 posix_madvise \
    pthread_create sem_close setmntent shm_open syscall thrd_create __open __open64 __sbrk \
    mq_notify \
    $(if $(filter x86_64 aarch64,$(host_cpu)),dlopen $(if $(findstring -fsanitize,$(CXXFLAGS)),,dlsym dlvsym))
wrapper_link_flags = $(foreach name,$(wrapped_functions),-Wl,--defsym=$(name)=pinmalloc_wrap_$(name))

export_lists += hooks/interpose/exports.txt
libpinmalloc_la_SOURCES += \
    hooks/calls/advice.h \
    hooks/calls/call.h \
    hooks/calls/effects.cc hooks/calls/effects.h \
    hooks/calls/errors.h \
    hooks/calls/files.cc hooks/calls/files.h \
    hooks/calls/funnel.cc hooks/calls/funnel.h \
    hooks/calls/host.h \
    hooks/calls/huge_pages.h \
    hooks/calls/names.h \
    hooks/interpose/loader.cc \
    hooks/interpose/neighbours.cc hooks/interpose/neighbours.h \
    hooks/interpose/opening.cc \
    hooks/interpose/system_calls.cc \
    hooks/interpose/threads.cc hooks/interpose/threads.h \
    hooks/interpose/unloading.cc hooks/interpose/unloading.h \
    hooks/patch/aarch64.cc \
    hooks/patch/bypass.cc hooks/patch/bypass.h \
    hooks/patch/functions.cc hooks/patch/functions.h \
    hooks/patch/machine.h \
    hooks/patch/other.cc \
    hooks/patch/patcher.cc hooks/patch/patcher.h \
    hooks/patch/store_code.cc \
    hooks/patch/x86_64.cc \
    hooks/relocate/redirect.cc hooks/relocate/redirect.h
