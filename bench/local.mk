# `make bench` runs every benchmark. Each one adds its own target as a prerequisite.
.PHONY: bench
bench:

include bench/heap/local.mk
include bench/cache/local.mk
include bench/hooks/local.mk
include bench/mpi/local.mk
