#pragma once

#include <atomic>

#include "backends/cpu/gemm/pack_kernels.h"
#include "backends/cpu/gemm/panel_gemm.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {

/// The micro-kernels for the direct formula. The bf16 instruction flushes subnormal numbers, so a tile with tiny
/// weights or cells takes a slower kernel, which otherwise rounds alike.
class DirectGemm {
 public:
  DirectGemm(const Panels& panels, GemmType type, const Target& target)
      : bytes_(panels.bytes()),
        usual_(panels, type, target),
        careful_(panels, GemmType::bf16_pairs_widened, target),
        has_tiny_(type == GemmType::bf16_pairs ? kernels_for<PackKernels>(target).has_tiny_bf16 : nullptr) {}

  /// For bf16 pairs, notes in the byte after the packed panels whether any weight is tiny.
  void inspect(std::byte* packed, const Launch& launch, int workers) const {
    if (has_tiny_ == nullptr) return;
    std::atomic<bool> found = false;
    parallel_for(launch, workers, bytes_ / kWorkspaceAlignment, [&](int, int64_t begin, int64_t end) {
      if (has_tiny_(packed + begin * kWorkspaceAlignment, (end - begin) * kWorkspaceAlignment / 2)) found = true;
    });
    packed[bytes_] = static_cast<std::byte>(found.load());
  }

  const PanelGemm& choose(const std::byte* packed, const std::byte* staged, int64_t elements) const {
    const bool is_tiny = has_tiny_ != nullptr && (packed[bytes_] != std::byte{0} || has_tiny_(staged, elements));
    return is_tiny ? careful_ : usual_;
  }

  const PanelGemm& usual() const { return usual_; }

 private:
  int64_t bytes_;
  PanelGemm usual_;
  PanelGemm careful_;
  bool (*has_tiny_)(const std::byte*, int64_t);
};

}  // namespace tilewright::cpu
