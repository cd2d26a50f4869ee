// The strided copy as other kernels use it.
#pragma once

#include <memory>

#include "ops/copy.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

class CopyKernel : public Kernel {
 public:
  /// Takes only its workspace and executor from the launch.
  virtual void copy(const std::byte* in, std::byte* out, const Launch& launch) const = 0;
  void run(const Launch& launch) const final { copy(launch.input(0), launch.output(0), launch); }
};

/// By the preferred strategy.
std::unique_ptr<CopyKernel> build_copy(const CopyProblem& problem, const Target& target);

/// The one strategy that loads more than the elements.
inline constexpr std::string_view kShuffles = "short_axes";

/// Moves one operand's part of a tile between its tensor and a dense buffer, on the calling thread. This is how a
/// kernel that wants adjacent elements takes any strides.
class TileStage {
 public:
  /// The buffer holds the axes in their order. An input is gathered into it, and kOut is scattered from it.
  TileStage(Axes tile, std::size_t operand, int64_t element_bytes, Target target);

  void move(const std::byte* from, std::byte* to) const { kernel_->copy(from, to, {}); }

 private:
  std::unique_ptr<CopyKernel> kernel_;
};

}  // namespace tilewright::cpu
