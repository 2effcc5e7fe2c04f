check_PROGRAMS += tests/soak/level_test
TESTS += tests/soak/level_test
tests_soak_level_test_SOURCES = tests/soak/level_test.cc tests/soak/level.h
tests_soak_level_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_soak_level_test_LDADD = $(TEST_LIBS)

TESTS += tests/soak/soak_test.sh
SLOW_TESTS += tests/soak/faulty_builds_test.sh
EXTRA_DIST += tests/soak/soak.sh tests/soak/soak_test.sh tests/soak/faulty_builds_test.sh

SOAK_SECONDS = 1800
SOAK_SEED = $$(date +%s)

if HAVE_URING
check_PROGRAMS += tests/soak/soak
tests_soak_soak_SOURCES = \
    tests/soak/actions.cc \
    tests/soak/buffer.cc tests/soak/buffer.h \
    tests/soak/device.cc tests/soak/device.h \
    tests/soak/level.h \
    tests/soak/main.cc \
    tests/soak/pattern.h \
    tests/soak/pool.cc tests/soak/pool.h \
    tests/soak/soak.h \
    tests/soak/worker.cc tests/soak/worker.h
tests_soak_soak_CXXFLAGS = $(TEST_CXXFLAGS) $(URING_CFLAGS)
tests_soak_soak_LDFLAGS = $(TEST_LINK_FLAGS)
tests_soak_soak_LDADD = libpinmalloc.la libpinmalloc-cache.la $(TEST_LIBS)
EXTRA_tests_soak_soak_DEPENDENCIES = tests/soak/plugin.la

check_LTLIBRARIES += tests/soak/plugin.la
tests_soak_plugin_la_SOURCES = tests/soak/plugin.c tests/soak/plugin.h
tests_soak_plugin_la_LDFLAGS = -module -shared -avoid-version -rpath /nowhere

soak: all
	$(MAKE) $(AM_MAKEFLAGS) tests/soak/soak
	tests/soak/soak tests/soak/.libs/plugin.so $(SOAK_SECONDS) $(SOAK_SEED)
else
soak:
	@echo "The soak needs liburing: install liburing-dev, and configure again." >&2; false
endif

# libpinmalloc, linked again with the folder's stand_in.cc in place of the object $(REPLACED).
%/libpinmalloc.so.0: libpinmalloc.la
	$(CXX) $(DEFS) -I. $(AM_CPPFLAGS) $(CPPFLAGS) $(filter-out -W%,$(LIBRARY_CXXFLAGS)) -O1 -fPIC \
	    -c -o $*/stand_in.o $*/stand_in.cc
	cp .libs/libpinmalloc.a $*/rest.a
	$(AR) d $*/rest.a $(REPLACED)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $*/stand_in.o $(wrapper_link_flags) \
	    -Wl,--whole-archive $*/rest.a -Wl,--no-whole-archive $(LIBS) \
	    -Wl,-z,defs,-z,now,-soname,$(@F),--version-script=.libs/libpinmalloc.ver
