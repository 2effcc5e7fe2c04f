noinst_LTLIBRARIES += elf/libobjects.la
libpinmalloc_la_LIBADD += elf/libobjects.la

elf_libobjects_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
elf_libobjects_la_SOURCES = \
    elf/aarch64_decoder.cc elf/aarch64_decoder.h \
    elf/image.cc elf/image.h \
    elf/new_objects.cc elf/new_objects.h \
    elf/next.h \
    elf/object.cc elf/object.h \
    elf/search_order.cc elf/search_order.h \
    elf/signature.h \
    elf/x86_64_decoder.cc elf/x86_64_decoder.h
