# The heap replaces no function of libc, so tests can link it as plain objects. api/ does that.
# Pools are made of its parts, so it is built with every memory manager.
noinst_LTLIBRARIES += malloc/libheap.la
libpinmalloc_la_LIBADD += malloc/libheap.la

malloc_libheap_la_CXXFLAGS = $(LIBRARY_CXXFLAGS)
malloc_libheap_la_SOURCES = \
    malloc/core/allocator.cc malloc/core/allocator.h \
    malloc/core/blocks.cc malloc/core/blocks.h \
    malloc/core/caller.cc malloc/core/caller.h \
    malloc/core/block_counts.cc malloc/core/block_counts.h \
    malloc/core/fast_paths.cc malloc/core/fast_paths.h \
    malloc/core/foreign.cc malloc/core/foreign.h \
    malloc/core/fork.cc malloc/core/fork.h \
    malloc/core/guard.h \
    malloc/core/host.h \
    malloc/core/large.cc malloc/core/large.h \
    malloc/core/layer.cc malloc/core/layer.h \
    malloc/core/moment.h \
    malloc/core/reallocate.cc \
    malloc/core/resident.cc malloc/core/resident.h \
    malloc/core/sampling.h \
    malloc/core/this_thread.cc malloc/core/this_thread.h \
    malloc/layers/checker.cc malloc/layers/checker.h \
    malloc/layers/guard.cc malloc/layers/guard.h \
    malloc/layers/quarantine.cc malloc/layers/quarantine.h \
    malloc/layers/shadow.cc malloc/layers/shadow.h \
    malloc/pages/cpu_caches.cc malloc/pages/cpu_caches.h \
    malloc/pages/density.cc malloc/pages/density.h \
    malloc/pages/free_spans.h \
    malloc/pages/growth.cc malloc/pages/growth.h \
    malloc/pages/heap.cc malloc/pages/heap.h \
    malloc/pages/lead.h \
    malloc/pages/marks.cc malloc/pages/marks.h \
    malloc/pages/page_heap.cc malloc/pages/page_heap.h \
    malloc/pages/page_map.cc malloc/pages/page_map.h \
    malloc/pages/pages.h \
    malloc/pages/process_heap.h \
    malloc/pages/release.cc \
    malloc/pages/retention.cc malloc/pages/retention.h \
    malloc/pages/review.cc \
    malloc/pages/span.h \
    malloc/pages/take.cc \
    malloc/pool/calls.cc malloc/pool/calls.h \
    malloc/pool/owners.h \
    malloc/pool/pool_cache.h \
    malloc/pool/pool_heap.cc malloc/pool/pool_heap.h \
    malloc/small/bins.h \
    malloc/small/bitmap.h \
    malloc/small/cache_budget.h \
    malloc/small/heaps.cc malloc/small/heaps.h \
    malloc/small/misuse.cc malloc/small/misuse.h \
    malloc/small/records.h \
    malloc/small/size_classes.cc malloc/small/size_classes.h \
    malloc/small/slab.cc malloc/small/slab.h \
    malloc/small/slab_heap.cc malloc/small/slab_heap.h \
    malloc/small/slab_reuse.cc \
    malloc/small/slab_trim.cc malloc/small/slab_trim.h \
    malloc/small/spare_caches.h \
    malloc/small/spin_lock.h \
    malloc/small/survivors.h \
    malloc/small/tags.h \
    malloc/small/thread_cache.cc malloc/small/thread_cache.h \
    malloc/small/threads.cc malloc/small/threads.h \
    malloc/system/address_space.cc malloc/system/address_space.h \
    malloc/system/address_table.h \
    malloc/system/headroom.cc malloc/system/headroom.h \
    malloc/system/huge_pages.cc malloc/system/huge_pages.h \
    malloc/system/ledger.cc malloc/system/ledger.h \
    malloc/system/os.cc malloc/system/os.h \
    malloc/system/residency.cc malloc/system/residency.h \
    malloc/system/sample.cc malloc/system/sample.h \
    malloc/system/topology.cc malloc/system/topology.h

if MANAGER_BUNDLED
noinst_LTLIBRARIES += malloc/libnew.la
libpinmalloc_la_LIBADD += malloc/libnew.la
malloc_libnew_la_CXXFLAGS = $(LIBRARY_CXXFLAGS) -fexceptions -fsized-deallocation
malloc_libnew_la_SOURCES = malloc/api/new_delete.cc
libpinmalloc_la_SOURCES += malloc/api/cxx_runtime.cc malloc/api/cxx_runtime.h

export_lists += malloc/api/exports.txt
libpinmalloc_la_SOURCES += malloc/api/malloc.cc malloc/layers/bystander.cc malloc/layers/bystander.h
endif
