#include "backends/cpu/thread_pool.h"

#include <pthread.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): pthread_sigmask is POSIX, not C++.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <new>
#include <thread>

#include "backends/cpu/host.h"
#include "core/fail.h"
#include "plan/target.h"

namespace tilewright {
namespace cpu {
namespace {

// Waking a sleeping thread takes some tens of microseconds. Spinning for a few times that carries the threads
// across the gaps between a program's calls, and wastes little when no call comes.
constexpr std::chrono::microseconds kSpinTime{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Lets threads wait for a condition on sequentially consistent atomics: spinning at first, then asleep.
class Signal {
 public:
  template <class Ready>
  void wait(Ready ready) {
    constexpr int kSpinsPerClockReading = 64;
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
        if (ready()) return;
        relax();
      }
      // With more threads than cores, the one that we wait for may need this core.
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, ready);
    --sleepers_;
  }

  /// Call it after making the condition true.
  void notify(int threads) {
    const int sleeping = sleepers_;
    if (sleeping == 0) return;
    // Whoever has tested the condition under the lock is asleep by the time that we get it.
    {
      const std::scoped_lock lock(mutex_);
    }
    if (threads >= sleeping) return wake_.notify_all();
    while (threads-- > 0) wake_.notify_one();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

/// Jobs are claimed, not assigned, so a call never waits for a thread to wake: it does that thread's job itself.
class ThreadPool final : public Executor {
 public:
  int concurrency() const override { return get_num_threads(); }

  void run(int count, Job job, void* context) override {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      for (int index = 0; index < count; ++index) job(context, index);
      return;
    }
    start_workers(count - 1);
    job_ = job;
    context_ = context;
    unfinished_ = count - 1;
    unclaimed_ = count - 1;
    work_.notify(count - 1);
    job(context, 0);
    run_unclaimed_jobs();
    if (unfinished_ != 0) done_.wait([this] { return unfinished_ == 0; });
    busy_.store(false, std::memory_order_release);
  }

  void prepare(int threads) {
    if (busy_.exchange(true, std::memory_order_acquire)) return;
    start_workers(threads - 1);
    busy_.store(false, std::memory_order_release);
  }

 private:
  void run_unclaimed_jobs() {
    for (int index = unclaimed_; index > 0; index = unclaimed_) {
      if (!unclaimed_.compare_exchange_weak(index, index - 1)) continue;
      job_(context_, index);
      if (--unfinished_ == 0) done_.notify(1);
    }
  }

  static void* work(void* pool) {
    auto& self = *static_cast<ThreadPool*>(pool);
    for (;;) {
      self.work_.wait([&] { return self.unclaimed_ > 0; });
      self.run_unclaimed_jobs();
    }
  }

  /// If the system refuses a thread, the others do its share.
  void start_workers(int wanted) {
    if (workers_ >= wanted) return;
    // The host program's signals are for its own threads; faults must still reach its handlers.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int kept : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, kept);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    for (pthread_t thread{}; workers_ < wanted && pthread_create(&thread, nullptr, work, this) == 0; ++workers_) {
      pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  std::atomic<bool> busy_ = false;  ///< Whoever sets it owns the three members below.
  int workers_ = 0;
  Job job_ = nullptr;
  void* context_ = nullptr;
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  Signal work_;
  Signal done_;
};

// The pool is never destroyed, as its threads outlive main. A forked child has none of those threads, and its
// locks may be held, so it builds a fresh pool over the old one.
ThreadPool& pool() {
  alignas(ThreadPool) static std::byte storage[sizeof(ThreadPool)];
  [[maybe_unused]] static const int created = [] {
    const auto create = [] { new (storage) ThreadPool; };
    create();
    return pthread_atfork(nullptr, nullptr, create);
  }();
  return *std::launder(reinterpret_cast<ThreadPool*>(storage));
}

constinit std::atomic<int> thread_count = 0;  // Until it is first asked for.

}  // namespace

Executor& thread_pool() { return pool(); }

void prepare_thread_pool(int threads) { pool().prepare(std::min(threads, get_num_threads())); }

}  // namespace cpu

int get_num_threads() {
  int threads = cpu::thread_count.load(std::memory_order_relaxed);
  if (threads != 0) return threads;
  const int initial = cpu::default_thread_count();
  return cpu::thread_count.compare_exchange_strong(threads, initial) ? initial : threads;
}

void set_num_threads(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail("set_num_threads", "threads is ", threads, ", but must be 1 to ", kMaxThreads);
  }
  cpu::thread_count = threads;
}

}  // namespace tilewright
