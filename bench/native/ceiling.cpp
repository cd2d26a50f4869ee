// The ceilings: a loop that only reads and writes bytes, and one that only multiplies and adds, with the widest
// vectors of the machine that compiles them. They share no code with the library, lest they share a weakness too.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr std::size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr std::size_t kVectorBytes = 32;
#else
constexpr std::size_t kVectorBytes = 16;
#endif

using Vector [[gnu::vector_size(kVectorBytes)]] = long long;
// Long enough to hide the loop's branches, short enough to stay in registers.
constexpr std::size_t kBlockVectors = 8;
constexpr std::size_t kBlockBytes = kBlockVectors * kVectorBytes;

// Two vectors at a time, because Arm's only non-temporal store takes a pair.
void stream_pair(Vector* to, Vector first, Vector second) {
#if defined(__AVX512F__)
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), first);
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to + 1), second);
#elif defined(__AVX__)
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), first);
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to + 1), second);
#elif defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), first);
  _mm_stream_si128(reinterpret_cast<__m128i*>(to + 1), second);
#elif defined(__aarch64__)
  asm volatile("stnp %q1, %q2, [%0]" : : "r"(to), "w"(first), "w"(second) : "memory");
#else
#error "The ceiling needs streaming stores, which are written for x86-64 and AArch64."
#endif
}

// The reads are spread evenly among the writes, whichever are more. What is written depends on all that was read.
// With several `kStreams`, each block is gathered from as many far-apart places, which keeps more misses in flight.
template <bool kStreaming, std::size_t kStreams>
void move_blocks(const Vector* from, std::size_t reads, Vector* to, std::size_t writes) {
  constexpr std::size_t kRun = kBlockVectors / kStreams;
  Vector block[kBlockVectors] = {};
  const std::size_t steps = std::max(reads, writes);
  // The first step reads, and the last one writes.
  std::size_t read_credit = steps - 1;
  std::size_t write_credit = 0;
  for (std::size_t step = 0; step < steps; ++step) {
    read_credit += reads;
    if (read_credit >= steps) {
      read_credit -= steps;
      for (std::size_t i = 0; i < kBlockVectors; ++i) block[i] |= from[i / kRun * kRun * reads + i % kRun];
      from += kRun;
    }
    write_credit += writes;
    if (write_credit >= steps) {
      write_credit -= steps;
      for (std::size_t i = 0; i < kBlockVectors; i += 2, to += 2) {
        if constexpr (kStreaming) {
          stream_pair(to, block[i], block[i + 1]);
        } else {
          to[0] = block[i];
          to[1] = block[i + 1];
        }
      }
    }
  }
#if defined(__x86_64__)
  if constexpr (kStreaming) _mm_sfence();
#endif
}

auto* loop_for(bool streaming, bool scattered) {
  constexpr std::size_t kStreams = 4;  // Eight read no faster on Zen 3.
  if (scattered) return streaming ? move_blocks<true, kStreams> : move_blocks<false, kStreams>;
  return streaming ? move_blocks<true, 1> : move_blocks<false, 1>;
}

// Independent sums, to cover the latency of every multiply-add unit: three quarters of the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr std::size_t kChains = 24;
#else
constexpr std::size_t kChains = 12;
#endif

// The build lets the compiler fuse each product with its sum. Volatile values keep it from doing less than that.
void multiply_add(std::size_t steps) {
  using Floats [[gnu::vector_size(kVectorBytes)]] = float;
  volatile float opaque = 0.5F;
  const Floats factor = Floats{} + opaque;
  const Floats term = Floats{} + opaque;
  Floats sums[kChains];
  for (Floats& sum : sums) sum = Floats{} + opaque;
  for (std::size_t step = 0; step < steps; ++step) {
#pragma GCC unroll kChains
    for (Floats& sum : sums) sum = sum * factor + term;
  }
  for (const Floats& sum : sums) {
    [[maybe_unused]] const volatile Floats kept = sum;
  }
}

// Spins, as a thread pool does between back-to-back calls, but gives way if there are more threads than cores.
void wait_until_reaches(const std::atomic<long>& counter, long value) {
  constexpr long kSpinsBeforeYielding = 1 << 14;
  for (long spins = 0; counter.load(std::memory_order_acquire) < value; ++spins) {
    if (spins > kSpinsBeforeYielding) std::this_thread::yield();
  }
}

// Repeats passes for about `seconds`, timing `group` at once, and returns the median seconds of one. In a pass,
// each thread calls `do_share` with its number.
double time_passes(int threads, std::size_t group, double seconds, const auto& do_share) {
  alignas(64) std::atomic<long> passes_started = 0;
  alignas(64) std::atomic<long> shares_finished = 0;
  std::atomic<bool> stopping = false;
  std::vector<std::jthread> workers;
  for (int thread = 1; thread < threads; ++thread) {
    workers.emplace_back([&, thread] {
      for (long pass = 1;; ++pass) {
        wait_until_reaches(passes_started, pass);
        if (stopping) return;
        do_share(thread);
        ++shares_finished;
      }
    });
  }

  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point then) {
    return std::chrono::duration<double>(Clock::now() - then).count();
  };
  const auto time_group = [&] {
    const Clock::time_point start = Clock::now();
    for (std::size_t i = 0; i < group; ++i) {
      const long pass = ++passes_started;
      do_share(0);
      wait_until_reaches(shares_finished, pass * (threads - 1));
    }
    return since(start) / static_cast<double>(group);
  };

  time_group();  // Starts the workers and fills the caches.
  std::vector<double> readings;
  const Clock::time_point start = Clock::now();
  do {
    readings.push_back(time_group());
  } while (since(start) < seconds);
  stopping = true;
  ++passes_started;

  std::ranges::sort(readings);
  return readings[readings.size() / 2];
}

}  // namespace

/// Repeats the memory loop for about `seconds`, and returns the median seconds of a pass. Both buffers must be
/// aligned to 64 bytes, and have room for their size rounded up to 512.
extern "C" double time_memory_loop(const void* source, std::size_t read_bytes, void* destination,
                                   std::size_t written_bytes, int threads, bool streaming, double seconds,
                                   bool scattered) {
  const std::size_t reads = (read_bytes + kBlockBytes - 1) / kBlockBytes;
  const std::size_t writes = (written_bytes + kBlockBytes - 1) / kBlockBytes;
  const auto move_share = [&](int thread) {
    const auto start = [&](std::size_t blocks, int share) { return blocks * share / threads; };
    loop_for(streaming, scattered)(static_cast<const Vector*>(source) + start(reads, thread) * kBlockVectors,
                                   start(reads, thread + 1) - start(reads, thread),
                                   static_cast<Vector*>(destination) + start(writes, thread) * kBlockVectors,
                                   start(writes, thread + 1) - start(writes, thread));
  };
  // Short passes are timed in groups of about a megabyte, so that reading the clock does not count.
  const std::size_t group = 1 + (std::size_t{1} << 20) / ((reads + writes + 1) * kBlockBytes);
  return time_passes(threads, group, seconds, move_share);
}

/// The seconds per float32 multiply-add when all the threads do nothing else: a median over about `seconds`.
extern "C" double time_multiply_add(int threads, double seconds) {
  constexpr std::size_t kSteps = 1 << 15;  // A few hundred microseconds, beside which meeting the others is free.
  constexpr std::size_t kPerThread = kSteps * kChains * kVectorBytes / sizeof(float);
  const double pass = time_passes(threads, 1, seconds, [](int /*thread*/) { multiply_add(kSteps); });
  return pass / static_cast<double>(kPerThread * threads);
}
