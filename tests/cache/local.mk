# These run the cache as plain objects, on a model of a device.
check_LTLIBRARIES += tests/cache/libstandalone.la
tests_cache_libstandalone_la_CXXFLAGS = $(TEST_CXXFLAGS)
tests_cache_libstandalone_la_SOURCES = \
    tests/cache/holds.h \
    tests/cache/model_device.h \
    tests/cache/standalone.cc tests/cache/standalone.h \
    tests/cache/with_setting.h
STANDALONE_CACHE = cache/libcore.la tests/cache/libstandalone.la malloc/libheap.la dispatch/libdispatch.la \
    base/libbase.la

check_PROGRAMS += tests/cache/rules_test
TESTS += tests/cache/rules_test
tests_cache_rules_test_SOURCES = tests/cache/rules_test.cc
tests_cache_rules_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_cache_rules_test_LDADD = $(STANDALONE_CACHE) $(TEST_LIBS)

check_PROGRAMS += tests/cache/model_test
TESTS += tests/cache/model_test
tests_cache_model_test_SOURCES = tests/cache/model_test.cc
tests_cache_model_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_cache_model_test_LDADD = $(STANDALONE_CACHE) $(TEST_LIBS)

check_PROGRAMS += tests/cache/race_test
TESTS += tests/cache/race_test
tests_cache_race_test_SOURCES = tests/cache/race_test.cc
tests_cache_race_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_cache_race_test_LDADD = $(STANDALONE_CACHE) $(TEST_LIBS)

check_PROGRAMS += tests/cache/pool_test
TESTS += tests/cache/pool_test
tests_cache_pool_test_SOURCES = tests/cache/pool_test.cc tests/cache/pool_calls.h \
    tests/cache/pools.h
tests_cache_pool_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_cache_pool_test_LDADD = $(STANDALONE_CACHE) $(TEST_LIBS)

SANITIZER_TESTS += tests/cache/pool_test tests/cache/rules_test tests/cache/model_test tests/cache/race_test

check_PROGRAMS += tests/cache/heap_test
TESTS += tests/cache/heap_test
tests_cache_heap_test_SOURCES = tests/cache/heap_test.cc
tests_cache_heap_test_CXXFLAGS = $(TEST_CXXFLAGS) -fno-builtin
tests_cache_heap_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_heap_test_LDADD = libpinmalloc-cache.la libpinmalloc.la $(TEST_LIBS)

# These run the library itself, on real devices.
if HAVE_URING
check_PROGRAMS += tests/cache/uring_test
TESTS += tests/cache/uring_test
tests_cache_uring_test_SOURCES = tests/cache/uring_test.cc tests/cache/cached_ring.h \
    tests/cache/real_memory.h
tests_cache_uring_test_CXXFLAGS = $(TEST_CXXFLAGS) $(URING_CFLAGS)
tests_cache_uring_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_uring_test_LDADD = libpinmalloc-cache.la libpinmalloc.la $(TEST_LIBS)

check_PROGRAMS += tests/cache/ring_pool_test
TESTS += tests/cache/ring_pool_test
tests_cache_ring_pool_test_SOURCES = tests/cache/ring_pool_test.cc
tests_cache_ring_pool_test_CXXFLAGS = $(TEST_CXXFLAGS) $(URING_CFLAGS)
tests_cache_ring_pool_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_ring_pool_test_LDADD = $(tests_cache_uring_test_LDADD)

check_PROGRAMS += tests/cache/checked_pool_test
TESTS += tests/cache/checked_pool_test
tests_cache_checked_pool_test_SOURCES = tests/cache/checked_pool_test.cc
tests_cache_checked_pool_test_CXXFLAGS = $(TEST_CXXFLAGS) $(URING_CFLAGS)
tests_cache_checked_pool_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_checked_pool_test_LDADD = $(tests_cache_uring_test_LDADD)

check_PROGRAMS += tests/cache/monitor_test
TESTS += tests/cache/monitor_test
tests_cache_monitor_test_SOURCES = tests/cache/monitor_test.cc
tests_cache_monitor_test_CXXFLAGS = $(TEST_CXXFLAGS) $(URING_CFLAGS)
tests_cache_monitor_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_monitor_test_LDADD = $(tests_cache_uring_test_LDADD) base/libbase.la

check_PROGRAMS += tests/cache/strict_monitor_test
TESTS += tests/cache/strict_monitor_test
tests_cache_strict_monitor_test_SOURCES = tests/cache/monitor_test.cc
tests_cache_strict_monitor_test_CXXFLAGS = $(TEST_CXXFLAGS) $(URING_CFLAGS) -DSTRICT
tests_cache_strict_monitor_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_strict_monitor_test_LDADD = $(tests_cache_uring_test_LDADD) base/libbase.la
endif

if HAVE_VERBS
check_PROGRAMS += tests/cache/verbs_test
VERBS_TESTS += tests/cache/verbs_test
tests_cache_verbs_test_SOURCES = tests/cache/verbs_test.cc tests/cache/real_memory.h
tests_cache_verbs_test_CXXFLAGS = $(TEST_CXXFLAGS) $(VERBS_CFLAGS)
tests_cache_verbs_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_verbs_test_LDADD = libpinmalloc-cache.la libpinmalloc.la tests/libverbs_support.la \
    $(TEST_LIBS) $(VERBS_LIBS)
endif

if HAVE_FABRIC
check_PROGRAMS += tests/cache/fabric_test
VERBS_TESTS += tests/cache/fabric_test
tests_cache_fabric_test_SOURCES = tests/cache/fabric_test.cc
tests_cache_fabric_test_CXXFLAGS = $(TEST_CXXFLAGS) $(FABRIC_CFLAGS)
tests_cache_fabric_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_cache_fabric_test_LDADD = libpinmalloc-cache.la libpinmalloc.la $(TEST_LIBS) $(FABRIC_LIBS)
endif
