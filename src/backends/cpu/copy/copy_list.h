#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/copy/copy_kernel.h"
#include "ops/packed.h"

namespace tilewright::cpu {

/// Runs strided copies into one output, one after another, each by the copy strategy that suits it.
class CopyList final : public Kernel {
 public:
  /// A copy without an input reads PackedProblem::kZeros.
  void add(std::optional<std::size_t> input, const CopyProblem& copy, const Target& target) {
    pieces_.push_back({input, build_copy(copy, target)});
  }

  void run(const Launch& launch) const override {
    for (const auto& [input, kernel] : pieces_)
      kernel->copy(input ? launch.input(*input) : PackedProblem::kZeros.data(), launch.output(0), launch);
  }

  int64_t workspace_bytes() const override {
    int64_t most = 0;
    for (const Piece& piece : pieces_) most = std::max(most, piece.kernel->workspace_bytes());
    return most;
  }

  int threads() const override {
    int most = 1;
    for (const Piece& piece : pieces_) most = std::max(most, piece.kernel->threads());
    return most;
  }

  /// That of the first copy from an input.
  Tiling tiling() const override {
    return std::ranges::find_if(pieces_, [](const Piece& piece) { return piece.input.has_value(); })
        ->kernel->tiling();
  }

 private:
  struct Piece {
    std::optional<std::size_t> input;
    std::unique_ptr<CopyKernel> kernel;
  };

  std::vector<Piece> pieces_;
};

}  // namespace tilewright::cpu
