// From a tile's sums to the results: the epilogue or the quantisation, the type and the strides.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/conv/lookahead.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/quantize/kernels.h"

namespace tilewright::cpu {

/// How a buffer holds a tile's sums, in elements. Position p of an axis lies at
/// p / period * strides.cell + p % period * phase_strides.
struct SumsLayout {
  Lanes order;
  DataStrides strides;
  Spatial period{1, 1, 1};
  Spatial phase_strides{};
  int64_t elements = 0;  ///< There are none if the sums are stored in the result itself.
};

class WriteBack {
 public:
  /// `most` is the largest tile.
  WriteBack(const ConvProblem& problem, const SumsLayout& layout, const Extents& most, const Target& target,
            Arena& arena, ConvEpilogue::Registers registers = ConvEpilogue::Registers::unused);

  /// Lists for prefetching what write() will read and write.
  void foresee(const Box& box, const Launch& launch, Lookahead& lookahead) const;
  /// The sums may be overwritten.
  void write(const Box& box, std::byte* sums, std::byte* scratch, const Launch& launch) const;

  /// Only a float convolution has one.
  const std::optional<ConvEpilogue>& epilogue() const { return epilogue_; }
  /// The offset in bytes of the box's first result.
  int64_t offset_of(const Box& box, std::size_t result = 0) const;

 private:
  struct Result {
    ConvProblem::Result given;
    int64_t bytes;
    Finisher quantize;
    BoxMover mover;
  };

  void write_floats(const ConvEpilogue& epilogue, const Box& box, std::byte* sums, std::byte* scratch,
                    const Launch& launch) const;
  void write_quantized(const Box& box, std::byte* sums, std::byte* scratch, const Launch& launch) const;
  /// Copies the box's entries of a list of 4-byte numbers, one per channel, in the order of the sums.
  void gather(const Box& box, const void* list, int64_t step, std::byte* to) const;
  /// Writes to a tensor or a buffer with those strides in bytes, in which the lanes are adjacent.
  void quantize(const Box& box, Finisher finisher, FinishedRows rows, const DataStrides& strides) const;
  /// Copies the box from a buffer in the layout of the sums, whose elements have that many bytes.
  void scatter(const Box& box, const BoxMover& mover, int64_t bytes, const std::byte* buffer, std::byte* out,
               const DataStrides& to) const;

  SumsLayout layout_;
  int64_t out_channels_;
  int64_t sum_bytes_;
  std::vector<Result> results_;
  std::optional<Strided> bias_;
  std::optional<ConvEpilogue> epilogue_;
  BoxMover sum_mover_;
  // In the scratch memory.
  std::array<int64_t, 3> lists_at_{};
  int64_t buffer_at_;
};

}  // namespace tilewright::cpu
