# A variant is a second build with other flags, in variants/NAME. variant_NAME holds its arguments
# for configure.
variants/%/Makefile:
	$(MKDIR_P) $(@D)
	cd $(@D) && $(abs_srcdir)/configure --quiet --disable-static $(variant_$*) >/dev/null

.PHONY: clean-variants
distclean-local: clean-variants
clean-variants:
	rm -rf variants

# A sanitizer has a malloc of its own, so only tests of plain objects can run under one.
SANITIZER_TESTS =
SINGLE_THREADED_SANITIZER_TESTS =
tests_under_thread = $(SANITIZER_TESTS)
tests_under_address = $(SANITIZER_TESTS) $(SINGLE_THREADED_SANITIZER_TESTS)

sanitizer_flags = -O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
variant_thread = --enable-assertions CXX='$(CXX)' CXXFLAGS='$(sanitizer_flags) -fsanitize=thread'
variant_address = --enable-assertions CXX='$(CXX)' \
    CXXFLAGS='$(sanitizer_flags) -fsanitize=address,undefined'

.PHONY: check-sanitizers fuzz
check-sanitizers: check-under-thread check-under-address

# By default ThreadSanitizer goes on after a finding, and a case that ends with _exit would pass.
check-under-%: variants/%/Makefile
	TSAN_OPTIONS=halt_on_error=1 $(MAKE) -C variants/$* check-TESTS check_LTLIBRARIES= \
	    check_PROGRAMS='$(strip $(tests_under_$*))' TESTS='$(strip $(tests_under_$*))'

.PRECIOUS: variants/%/Makefile
