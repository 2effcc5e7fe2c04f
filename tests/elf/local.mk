check_PROGRAMS += tests/elf/readers_test
TESTS += tests/elf/readers_test
tests_elf_readers_test_SOURCES = tests/elf/readers_test.cc
tests_elf_readers_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_elf_readers_test_LDADD = elf/libobjects.la base/libbase.la $(TEST_LIBS)

check_PROGRAMS += tests/elf/image_test
TESTS += tests/elf/image_test
tests_elf_image_test_SOURCES = tests/elf/image_test.cc
tests_elf_image_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_elf_image_test_LDFLAGS = -Wl,-z,max-page-size=0x200000
tests_elf_image_test_LDADD = $(tests_elf_readers_test_LDADD)
