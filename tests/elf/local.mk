check_PROGRAMS += tests/elf/readers_test
TESTS += tests/elf/readers_test
tests_elf_readers_test_SOURCES = tests/elf/readers_test.cc
tests_elf_readers_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_elf_readers_test_LDADD = elf/libobjects.la base/libbase.la $(TEST_LIBS)
