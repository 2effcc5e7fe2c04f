# What the hooks add to a call. docs/performance.md gives the method.
EXTRA_PROGRAMS += bench/hooks/cost
CLEANFILES += bench/hooks/cost
bench_hooks_cost_SOURCES = bench/hooks/cost.cc

.PHONY: bench-hooks
bench: bench-hooks
bench-hooks: libpinmalloc.la bench/hooks/cost
	@bench/hooks/cost
	@$(AS_USER) bench/hooks/cost 'libc alone'
	@$(AS_USER) env LD_PRELOAD=.libs/libpinmalloc.so bench/hooks/cost 'pinmalloc, no handler'
	@$(AS_USER) env LD_PRELOAD=.libs/libpinmalloc.so bench/hooks/cost 'pinmalloc, one handler' pinmalloc
if HAVE_UCX
	@$(AS_USER) env LD_PRELOAD=libucs.so.0 bench/hooks/cost 'UCX, one handler' ucx
else
	@echo 'UCX is left out: install libucx-dev'
endif
