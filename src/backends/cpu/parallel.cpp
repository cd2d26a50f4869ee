#include "backends/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "backends/cpu/thread_pool.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tilewright::cpu {
namespace {

// A few microseconds of work: less is not worth another core's wake-up and cold cache.
constexpr int64_t kMinBytesPerWorker = int64_t{256} << 10;

/// A thread may flush subnormals or round another way, and the bits must not depend on which thread runs a task.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) {
    if ((saved_ & kControlBits) != kDefault) write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if ((saved_ & kControlBits) != kDefault) write(saved_);
  }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kControlBits = 0xFFC0;  // The rest of MXCSR only records exceptions.
  static constexpr std::uint64_t kDefault = 0x1F80;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr std::uint64_t kControlBits = ~std::uint64_t{0};
  static constexpr std::uint64_t kDefault = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  std::uint64_t saved_;
};

struct SharedRanges {
  RangeFunction function;
  const void* context;
  int64_t tasks;
  int64_t workers;
  alignas(64) std::atomic<int64_t> next = 0;
};

/// Ranges shrink as the work runs out: long ones keep the prefetchers going, short ones even out the finish.
void take_ranges(void* shared, int worker) {
  auto& ranges = *static_cast<SharedRanges*>(shared);
  const DefaultFloatMode mode;
  int64_t begin = ranges.next.load(std::memory_order_relaxed);
  while (begin < ranges.tasks) {
    const int64_t end = begin + ceil_div(ranges.tasks - begin, 2 * ranges.workers);
    if (!ranges.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
    ranges.function(ranges.context, worker, begin, end);
    begin = ranges.next.load(std::memory_order_relaxed);
  }
}

}  // namespace

int plan_workers(const Target& target, int64_t tasks, int64_t cost_bytes) {
  // A Target with a tiny cache stands for a tiny machine, which lets tests reach every path with small tensors.
  const int64_t worthwhile = cost_bytes / std::min(kMinBytesPerWorker, target.l2_bytes);
  const auto workers = static_cast<int>(std::clamp<int64_t>(std::min(tasks, worthwhile), 1, target.cores));
  if (workers > 1) prepare_thread_pool(workers);
  return workers;
}

void run_ranges(const Launch& launch, int workers, int64_t tasks, RangeFunction function, const void* context) {
  if (workers > 1 && tasks > 1) {
    Executor& executor = launch.executor != nullptr ? *launch.executor : thread_pool();
    workers = static_cast<int>(std::min<int64_t>({workers, executor.concurrency(), tasks}));
    if (workers > 1) {
      SharedRanges ranges{function, context, tasks, workers};
      executor.run(workers, take_ranges, &ranges);
      return;
    }
  }
  const DefaultFloatMode mode;
  function(context, 0, 0, tasks);
}

}  // namespace tilewright::cpu
