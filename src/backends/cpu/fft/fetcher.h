#pragma once

#include "backends/cpu/fft/complex.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

/// Keeps an Ahead in registers for one sweep over a panel, each of whose steps works on that many vectors. A range
/// as large as the panel takes four sweeps: in, two passes, and out.
template <int64_t vectors>
class Fetcher {
 public:
  TILEWRIGHT_INLINE explicit Fetcher(Ahead& ahead) : ahead_(ahead), next_{ahead.next[0], ahead.next[1]} {}
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  TILEWRIGHT_INLINE ~Fetcher() { ahead_.next = next_; }

  TILEWRIGHT_INLINE void step() {
    unrolled<2>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      if (next_[i] >= ahead_.end[i]) return;
      unrolled<kLines>([&](auto line) TILEWRIGHT_INLINE_LAMBDA {
        prefetch(nullptr, static_cast<int64_t>(next_[i]) + line * kLineBytes);
      });
      next_[i] += kLines * kLineBytes;
    });
  }

 private:
  static constexpr int64_t kLines = (vectors * kVectorBytes / 4 + kLineBytes - 1) / kLineBytes;

  Ahead& ahead_;
  std::array<std::uintptr_t, 2> next_;
};

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
