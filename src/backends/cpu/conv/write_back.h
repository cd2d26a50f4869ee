// From a tile's sums to the results: the bias, the activation or the scales, the type and the strides.
#pragma once

#include <vector>

#include "backends/cpu/conv/arithmetic.h"
#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/copy/box_mover.h"

namespace tilewright::cpu {

/// How a buffer holds a tile's sums, in elements. Position p of an axis lies at
/// p / period * strides.cell + p % period * phase_strides.
struct SumsLayout {
  Lanes order;
  DataStrides strides;
  Spatial period{1, 1, 1};
  Spatial phase_strides{};
  int64_t elements = 0;
};

class WriteBack {
 public:
  WriteBack(const ConvProblem& problem, const SumsLayout& layout, const Extents& most, const Target& target,
            Arena& arena);

  void foresee(const Box& box, const Launch& launch, Lookahead& lookahead) const;
  /// The sums may be overwritten.
  void write(const Box& box, std::byte* sums, std::byte* scratch, const Launch& launch) const;

 private:
  struct Result {
    ConvProblem::Result given;
    int64_t bytes;
    Finisher finish;     ///< None if the sums are the results as they are.
    ConvertStep narrow;  ///< For an 8-bit float, after it has been finished in f32.
    BoxMover mover;
  };

  /// Copies the box's entries of a list with one per channel, in the order of the sums.
  void gather(const Box& box, const BoxMover& mover, int64_t bytes, const void* list, int64_t step,
              std::byte* to) const;
  const std::byte* gather_bias(const Box& box, std::byte* scratch, const Launch& launch) const;
  /// To a tensor or a buffer with those strides in bytes, in which the lanes are adjacent.
  void finish(const Box& box, Finisher finisher, FinishedRows rows, const DataStrides& strides) const;
  void scatter(const Box& box, const Result& result, const std::byte* buffer, std::byte* out) const;

  SumsLayout layout_;
  int64_t out_channels_;
  int64_t sum_bytes_;
  bool quantized_;
  double slope_;
  std::vector<Result> results_;
  std::optional<Strided> bias_;
  ConvertStep widen_bias_;
  BoxMover bias_mover_;
  BoxMover word_mover_;
  // In the scratch memory.
  std::array<int64_t, 3> lists_at_{};
  int64_t finished_at_;
};

}  // namespace tilewright::cpu
