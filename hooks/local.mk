# These get their names only in the shared library: see elf/next.h. dlopen and dlsym
# need assembly, and a sanitizer calls dlsym before it can run instrumented code.
hooked_functions = $(shell sed -nE 's/^FUNCTION.([^,]+),.* ($(1))[^A-Z].*/\1/p' $(srcdir)/hooks/calls/functions.def)
wrapped_functions = $(call hooked_functions,WRAPPER) \
    $(if $(filter x86_64 aarch64,$(host_cpu)),dlopen dlmopen vfork $(if $(findstring -fsanitize,$(CXXFLAGS)),,dlsym dlvsym))
wrapper_link_flags = $(foreach name,$(wrapped_functions),-Wl,--defsym=$(name)=pinmalloc_wrap_$(name))

export_lists += hooks/interpose/exports.txt
libpinmalloc.exports: hooks/hooked.txt
hooks/hooked.txt: hooks/calls/functions.def
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '%s\n' $(call hooked_functions,PLAIN|WRITTEN|WRAPPER) >$@
CLEANFILES += hooks/hooked.txt

libpinmalloc_la_SOURCES += \
    hooks/calls/address_map.h \
    hooks/calls/advice.h \
    hooks/calls/call.h \
    hooks/calls/effects.cc hooks/calls/effects.h \
    hooks/calls/files.cc hooks/calls/files.h \
    hooks/calls/entry.cc hooks/calls/entry.h \
    hooks/calls/functions.def hooks/calls/functions.h \
    hooks/calls/host.h \
    hooks/calls/huge_pages.h \
    hooks/calls/map_change.cc hooks/calls/map_change.h \
    hooks/calls/mappings.cc hooks/calls/mappings.h \
    hooks/interpose/loader.cc \
    hooks/interpose/monitors.cc hooks/interpose/monitors.h \
    hooks/interpose/neighbours.cc hooks/interpose/neighbours.h \
    hooks/interpose/one_allocator.cc hooks/interpose/one_allocator.h \
    hooks/interpose/opening.cc \
    hooks/interpose/process_calls.cc \
    hooks/interpose/system_calls.cc \
    hooks/interpose/threads.cc hooks/interpose/threads.h \
    hooks/interpose/unloading.cc hooks/interpose/unloading.h \
    hooks/interpose/withdraw.cc hooks/interpose/withdraw.h \
    hooks/patch/aarch64.cc \
    hooks/patch/machine.h \
    hooks/patch/other.cc \
    hooks/patch/patcher.cc hooks/patch/patcher.h \
    hooks/patch/store_code.cc \
    hooks/patch/x86_64.cc \
    hooks/relocate/redirect.cc hooks/relocate/redirect.h
