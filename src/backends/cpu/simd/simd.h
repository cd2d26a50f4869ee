// The one header that includes Highway. Only *kernels.cpp files use it; they are compiled once per instruction set,
// and everything in them lives in that set's namespace, so that the linker never mixes their code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

// We dispatch ourselves, so each file needs one Highway target and no libhwy. x86-64-v2 has no AES.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
// Its assertions, which sanitizers turn on, would call libhwy.
#define HWY_IS_DEBUG_BUILD 0
#include <hwy/highway.h>
// After highway.h.
#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/streaming.h"
#include "tilewright/target.h"

/// For the small functions and lambdas that a kernel's loop is made of.
/// Under sanitizers, inlining them all would take minutes per file.
#if defined(TILEWRIGHT_SANITIZED)
#define TILEWRIGHT_INLINE_LAMBDA
#else
#define TILEWRIGHT_INLINE_LAMBDA __attribute__((always_inline))
#endif
#define TILEWRIGHT_INLINE inline TILEWRIGHT_INLINE_LAMBDA

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr InstructionSet kIsa = InstructionSet::TILEWRIGHT_ISA;
inline constexpr int64_t kVectorBytes = kIsa == InstructionSet::avx512 ? 64
                                        : kIsa == InstructionSet::avx2 ? 32
                                                                       : 16;

/// Shuffles and interleaves work within blocks of this size.
inline constexpr int64_t kBlockBytes = 16;

template <class T>
inline constexpr int64_t kSize = sizeof(T);
template <class T>
inline constexpr int64_t kLanes = kVectorBytes / kSize<T>;

template <class T, int64_t bytes = kVectorBytes>
using Tag = hn::FixedTag<T, bytes / sizeof(T)>;
template <class T, int64_t bytes = kVectorBytes>
using Vec = hn::Vec<Tag<T, bytes>>;
template <int64_t bytes = kVectorBytes>
using Bytes = Vec<std::uint8_t, bytes>;

template <class T>
TILEWRIGHT_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

/// The same bits, as lanes of type T.
template <class T, class V>
TILEWRIGHT_INLINE auto bits_as(V vector) {
  return hn::BitCast(hn::Repartition<T, hn::DFromV<V>>(), vector);
}

/// The same pointer, but not to the compiler, which would otherwise keep one for each address derived from it, and
/// run out of registers.
template <class T>
TILEWRIGHT_INLINE T* unoptimised(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Calls body(i) for each constant i below count. Unlike an unrolled loop, this lets the compiler keep arrays of
/// vectors in registers.
template <std::size_t count, class Body>
TILEWRIGHT_INLINE void unrolled([[maybe_unused]] Body body) {
  [&]<int... i>(std::integer_sequence<int, i...>) TILEWRIGHT_INLINE_LAMBDA {
    (body(std::integral_constant<int, i>()), ...);
  }(std::make_integer_sequence<int, count>());
}

/// Starts fetching a line into the second cache. Any address is allowed, so it is summed as an integer.
TILEWRIGHT_INLINE void prefetch(const void* base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset), 0, 2);
}

/// Spreads a Prefetch over a loop's steps, since a burst of them would stall the loop.
class Prefetcher {
 public:
  TILEWRIGHT_INLINE explicit Prefetcher(Prefetch ahead)
      : base_(ahead.base), next_(ahead.offset), end_(ahead.offset + ahead.bytes) {}

  TILEWRIGHT_INLINE void step(int64_t lines = 1) {
    for (; lines > 0 && next_ < end_; --lines, next_ += kLineBytes) prefetch(base_, next_);
  }
  TILEWRIGHT_INLINE void finish() {
    while (next_ < end_) step();
  }

 private:
  const void* base_;
  int64_t next_;
  int64_t end_;
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
