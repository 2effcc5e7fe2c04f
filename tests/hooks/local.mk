if MANAGER_BUNDLED
# One source, bound in different ways.
hook_plugins = tests/hooks/lazy.so tests/hooks/now.so tests/hooks/no_plt.so tests/hooks/bare.so \
    tests/hooks/inner/inner.so tests/hooks/high.so tests/hooks/wrapper.so tests/hooks/private.so
plugin_flags_lazy = -Wl,-z,lazy,--enable-new-dtags,-rpath,'$$ORIGIN/inner'
plugin_flags_now = -Wl,-z,now,-z,relro,--disable-new-dtags,-rpath,'$$ORIGIN/inner'
plugin_flags_no_plt = -fno-plt
plugin_flags_bare = -nostartfiles
plugin_flags_high = -Wl,-Ttext-segment=0xffffffffff700000
plugin_flags_wrapper = -DWRAPS_MUNMAP -Wl,-Bsymbolic-functions
plugin_flags_private = -Dmunmap=__munmap
BUILD_PLUGIN = $(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) -O1 -fno-builtin \
    -fPIC -shared -Wl,-soname,$(@F),--default-symver -o $@ $< $(LIBS)
$(hook_plugins): tests/hooks/plugin.c
	$(BUILD_PLUGIN) $(plugin_flags_$(basename $(@F)))
tests/hooks/raw_allocator.so: tests/hooks/raw_allocator.c
	$(AM_V_CCLD)$(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) -fno-builtin -fPIC -shared -o $@ $<
hook_fixtures = $(hook_plugins) tests/hooks/raw_allocator.so
CLEANFILES += $(hook_fixtures)

check_PROGRAMS += tests/hooks/calls_test
TESTS += tests/hooks/calls_test
tests_hooks_calls_test_SOURCES = tests/hooks/calls_test.cc tests/hooks/fixtures.h
tests_hooks_calls_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_hooks_calls_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_hooks_calls_test_LDADD = libpinmalloc.la $(TEST_LIBS)
EXTRA_tests_hooks_calls_test_DEPENDENCIES = $(hook_fixtures)

check_PROGRAMS += tests/hooks/watched_test
TESTS += tests/hooks/watched_test
tests_hooks_watched_test_SOURCES = tests/hooks/watched_test.cc
tests_hooks_watched_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_hooks_watched_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_hooks_watched_test_LDADD = base/libbase.la libpinmalloc.la $(TEST_LIBS)
EXTRA_tests_hooks_watched_test_DEPENDENCIES = $(hook_fixtures)

check_PROGRAMS += tests/hooks/neighbours_test
TESTS += tests/hooks/neighbours_test
tests_hooks_neighbours_test_SOURCES = tests/hooks/neighbours_test.cc
tests_hooks_neighbours_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_hooks_neighbours_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_hooks_neighbours_test_LDADD = libpinmalloc.la $(TEST_LIBS)
EXTRA_tests_hooks_neighbours_test_DEPENDENCIES = $(hook_fixtures)

check_PROGRAMS += tests/hooks/redirect_test
TESTS += tests/hooks/redirect_test
tests_hooks_redirect_test_SOURCES = tests/hooks/redirect_test.cc
tests_hooks_redirect_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_hooks_redirect_test_LDFLAGS = $(TEST_LINK_FLAGS) -export-dynamic
tests_hooks_redirect_test_LDADD = libpinmalloc.la $(TEST_LIBS)
EXTRA_tests_hooks_redirect_test_DEPENDENCIES = $(hook_fixtures)

# These load pinmalloc themselves.
check_PROGRAMS += tests/hooks/late_test
TESTS += tests/hooks/late_test
tests_hooks_late_test_SOURCES = tests/hooks/late_test.cc
tests_hooks_late_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_hooks_late_test_LDADD = elf/libobjects.la base/libbase.la $(TEST_LIBS)

check_PROGRAMS += tests/hooks/releases_test tests/hooks/register
TESTS += tests/hooks/releases_test tests/hooks/loading_test.sh tests/hooks/big_library_test.sh
tests_hooks_releases_test_SOURCES = tests/hooks/releases_test.cc \
    tests/hooks/listeners.cc tests/hooks/listeners.h
tests_hooks_releases_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_hooks_releases_test_LDADD = $(TEST_LIBS)
EXTRA_tests_hooks_releases_test_DEPENDENCIES = $(hook_fixtures)

if HAVE_FABRIC
check_PROGRAMS += tests/hooks/libfabric_test
VERBS_TEST_HELPERS += tests/hooks/libfabric_test
VERBS_TESTS += tests/hooks/libfabric_test.sh
tests_hooks_libfabric_test_SOURCES = tests/hooks/libfabric_test.cc
tests_hooks_libfabric_test_CXXFLAGS = $(TEST_CXXFLAGS) $(FABRIC_CFLAGS)
tests_hooks_libfabric_test_LDADD = elf/libobjects.la base/libbase.la $(TEST_LIBS) $(FABRIC_LIBS)
endif
endif

EXTRA_DIST += tests/hooks/big_library.c tests/hooks/big_library_test.sh \
    tests/hooks/late.py tests/hooks/libfabric_test.sh \
    tests/hooks/loading_test.sh tests/hooks/plugin.c \
    tests/hooks/raw_allocator.c
