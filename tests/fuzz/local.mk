# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS, and keeps its corpus for the next time.
FUZZ_TARGETS = heap_calls pool_calls settings maps_line decoders
FUZZ_SECONDS = 600
FUZZ_CXX = clang++

variant_fuzz = CXX='$(FUZZ_CXX)' CXXFLAGS='$(sanitizer_flags) -fsanitize=fuzzer-no-link,address,undefined'

# What each target links.
fuzzed_heap_calls = $(PLAIN_HEAP)
fuzzed_pool_calls = $(STANDALONE_CACHE)
fuzzed_settings = $(srcdir)/insight/statistics/identity.cc base/libbase.la
fuzzed_maps_line = elf/libobjects.la base/libbase.la
fuzzed_decoders = elf/libobjects.la base/libbase.la

fuzz: variants/fuzz/Makefile
	$(MAKE) -C variants/fuzz $(FUZZ_TARGETS:%=fuzzer-%)
	cd variants/fuzz && for target in $(FUZZ_TARGETS); do \
	    mkdir -p corpus/$$target && \
	    ./fuzzer-$$target -max_total_time=$(FUZZ_SECONDS) -timeout=60 -print_final_stats=1 \
	        -dict=$(abs_srcdir)/tests/fuzz/words.dict -artifact_prefix=$$target- \
	        corpus/$$target || exit; \
	done

.SECONDEXPANSION:
fuzzer-%: $(srcdir)/tests/fuzz/%.cc $$(fuzzed_$$*)
	$(AM_V_CXXLD)$(LIBTOOL) $(AM_V_lt) --tag=CXX --mode=link $(CXXCOMPILE) $(CHECK_CFLAGS) \
	    -fsanitize=fuzzer -o $@ $^ $(CHECK_LIBS)

EXTRA_DIST += $(FUZZ_TARGETS:%=tests/fuzz/%.cc) tests/fuzz/fuzz.h tests/fuzz/words.dict
