# `make bench` runs every benchmark. Each one adds its own target as a prerequisite.
.PHONY: bench
bench:

AS_USER = $(srcdir)/bench/as-user
EXTRA_DIST += bench/as-user

include bench/heap/local.mk
include bench/cache/local.mk
include bench/hooks/local.mk
include bench/mpi/local.mk
