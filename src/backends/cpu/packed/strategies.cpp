#include "backends/cpu/strategies.h"

#include <algorithm>

#include "backends/cpu/copy/copy_kernel.h"
#include "ops/packed.h"

namespace tilewright::cpu {
namespace {

/// Runs the fills and copies one after another, each by the copy strategy that suits it.
class Pieces final : public Kernel {
 public:
  Pieces(const PackedProblem& problem, const Target& target) : fills_(problem.fills.size()) {
    for (const CopyProblem& fill : problem.fills) pieces_.push_back(build_copy(fill, target));
    for (const CopyProblem& copy : problem.copies) pieces_.push_back(build_copy(copy, target));
  }

  void run(const Launch& launch) const override {
    for (std::size_t piece = 0; piece < pieces_.size(); ++piece) {
      pieces_[piece]->copy(piece < fills_ ? PackedProblem::kZeros.data() : launch.input(0), launch.output(0),
                           launch);
    }
  }

  int64_t workspace_bytes() const override {
    int64_t most = 0;
    for (const auto& piece : pieces_) most = std::max(most, piece->workspace_bytes());
    return most;
  }

  int threads() const override {
    int most = 1;
    for (const auto& piece : pieces_) most = std::max(most, piece->threads());
    return most;
  }

  /// That of the first copy, which has the whole blocks if there are any.
  Tiling tiling() const override { return pieces_[fills_]->tiling(); }

 private:
  std::size_t fills_;
  std::vector<std::unique_ptr<CopyKernel>> pieces_;
};

constexpr auto kStrategies = std::to_array<Strategy<PackedProblem>>({
    {"pieces", takes_anything<PackedProblem>, build_as<Pieces, PackedProblem>},
});

}  // namespace

template <>
Strategies<PackedProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
