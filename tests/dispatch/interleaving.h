// Tools that stop threads at chosen points, so that a test meets the interleaving that it means.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <utility>

#include "dispatch/dispatcher.h"
#include "tests/dispatch/host.h"
#include "tests/support/concurrency.h"

namespace test {

inline void report() { const pinmalloc::Report report({1 << 20, 2 << 20}); }

// Keeps the threads that come to it until it is lifted.
class Barrier {
  public:
    void stop_here() {
        ++arrivals_;
        wait_for(lifted_);
    }
    void await(int arrivals) const {
        wait_until([&] { return arrivals_ >= arrivals; });
    }
    void lift() { lifted_ = true; }
    bool lifted() const { return lifted_; }

  private:
    std::atomic<int> arrivals_{0};
    std::atomic<bool> lifted_{false};
};

// A thread that can be asked how far it has got.
class Task {
  public:
    explicit Task(const std::function<void()>& body)
        : thread_([this, body] {
              id_ = gettid();
              body();
              done_ = true;
          }) {
        wait_until([&] { return id_ != 0; });
    }

    // Gives it ample time to finish first, were it free to.
    bool is_stuck() const {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        return !done_;
    }
    void finish() { thread_.join(); }
    pid_t id() const { return id_; }
    pthread_t handle() { return thread_.native_handle(); }

  private:
    std::atomic<pid_t> id_{0};
    std::atomic<bool> done_{false};
    std::jthread thread_;
};

// Subscribes `body` straight to the dispatcher, for as long as this lives.
class Handler : pinmalloc::Immovable {
  public:
    explicit Handler(std::function<void()> body) : body_(std::move(body)) {
        REQUIRE(!pinmalloc::subscribe({call, nullptr, this}));
    }
    ~Handler() { unsubscribe(); }

    int unsubscribe() { return pinmalloc::unsubscribe({call, nullptr, this}).code; }

  private:
    static void call(void* /*address*/, size_t /*length*/, void* self) {
        static_cast<Handler*>(self)->body_();
    }

    std::function<void()> body_;
};

}  // namespace test
