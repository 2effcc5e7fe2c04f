#pragma once

#include <sys/mman.h>

#include "base/pool.h"
#include "base/raw_syscall.h"
#include "malloc/small/thread_cache.h"

namespace pinmalloc::heap {

// The caches of exited threads. A few wait as they are, with the capacities that they have earned.
// The others give up their memory, or thousands of them would slow every later fork. Its user
// supplies the lock.
class SpareCaches {
  public:
    // Null if memory has run out.
    ThreadCache* take() {
        if (!warm_.empty()) {
            --warm_count_;
            return warm_.pop_front();
        }
        Vacancy* vacancy = cold_.pop_front();
        if (vacancy == nullptr) return places_.make<Place>();
        vacancies_.give_back(vacancy);
        return new (vacancy->place) Place;
    }

    void give_back(ThreadCache* cache) {
        Vacancy* vacancy = warm_count_ >= 32 + processors_in_use() ? vacancies_.take() : nullptr;
        if (vacancy == nullptr) {
            ++warm_count_;
            return warm_.push_front(cache);
        }
        vacancy->place = static_cast<Place*>(cache);
        cold_.push_front(vacancy);
        kernel(SYS_madvise, vacancy->place, sizeof(Place), MADV_DONTNEED);
    }

  private:
    // As long as the largest page, and the arena's chunks are multiples of it.
    struct Place : ThreadCache {
        std::array<char, 64_KiB - sizeof(ThreadCache)> rest;
    };
    static_assert(sizeof(Place) == 64_KiB);

    struct Vacancy {
        Links<Vacancy> links;
        void* place;
    };

    List<ThreadCache> warm_;
    unsigned warm_count_ = 0;
    List<Vacancy> cold_;
    Arena places_;
    Pool<Vacancy> vacancies_;
};

}  // namespace pinmalloc::heap
