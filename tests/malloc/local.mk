# The heap as plain objects, beside the C library's malloc.
check_LTLIBRARIES += tests/malloc/libcustomer.la
tests_malloc_libcustomer_la_CXXFLAGS = $(TEST_CXXFLAGS)
tests_malloc_libcustomer_la_SOURCES = tests/malloc/customer.cc tests/malloc/customer.h
PLAIN_HEAP = tests/malloc/libcustomer.la malloc/libheap.la dispatch/libdispatch.la elf/libobjects.la base/libbase.la

plain_heap_tests = tests/malloc/models_test tests/malloc/races_test
check_PROGRAMS += $(plain_heap_tests)
TESTS += $(plain_heap_tests)
SANITIZER_TESTS += tests/malloc/races_test
SINGLE_THREADED_SANITIZER_TESTS += tests/malloc/models_test

tests_malloc_models_test_SOURCES = \
    tests/malloc/density_test.cc \
    tests/malloc/headroom_test.cc \
    tests/malloc/heap_test.cc \
    tests/malloc/own_heap.h \
    tests/malloc/retention_test.cc \
    tests/malloc/size_classes_test.cc \
    tests/malloc/sources_test.cc \
    tests/malloc/spans_test.cc \
    tests/malloc/system_test.cc
tests_malloc_models_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_malloc_models_test_LDADD = $(PLAIN_HEAP) $(TEST_LIBS)

tests_malloc_races_test_SOURCES = tests/malloc/races_test.cc
tests_malloc_races_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_malloc_races_test_LDADD = $(PLAIN_HEAP) $(TEST_LIBS)
