// What matmul's strategies share: the tasks, the split of a long k, and the way from accumulators to the result.
#pragma once

#include "backends/cpu/expr/epilogue.h"
#include "backends/cpu/gemm/k_blocks.h"
#include "backends/cpu/gemm/tile_gemm.h"
#include "ops/matmul.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

/// The problem as C = A B. If it is transposed, A is b's transpose, B is a's, and C is the result's.
struct OrientedMatmul {
  OrientedMatmul(const MatmulProblem& problem, bool is_transposed);

  bool transposed;
  DType dtype;
  int64_t element_bytes;
  int64_t c_bytes;  ///< Of an accumulator.
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  // These hold only strides. Along an axis of length 1 that is the size of an element, which suits every kernel.
  BlockIn a;
  BlockIn b;
  BlockOut out;
};

/// An axis of the result, cut at multiples of a unit into pieces that differ by at most one unit.
class EvenCut {
 public:
  /// There are fewer pieces if there are not that many units.
  EvenCut(int64_t length, int64_t unit, int64_t pieces)
      : length_(length),
        unit_(unit),
        pieces_(std::clamp<int64_t>(pieces, 1, std::max<int64_t>(ceil_div(length, unit), 1))),
        units_(ceil_div(length, unit) / pieces_),
        longer_(ceil_div(length, unit) % pieces_) {}

  int64_t pieces() const { return pieces_; }
  int64_t longest() const { return piece(0).count; }
  Range piece(int64_t index) const {
    const int64_t first = (index * units_ + std::min(index, longer_)) * unit_;
    return {first, std::min((units_ + (index < longer_ ? 1 : 0)) * unit_, length_ - first)};
  }
  /// Of the piece that starts there.
  int64_t index_of(int64_t first) const {
    const int64_t unit = first / unit_;
    return unit < longer_ * (units_ + 1) ? unit / (units_ + 1) : (unit - longer_) / units_;
  }

 private:
  int64_t length_;
  int64_t unit_;
  int64_t pieces_;
  int64_t units_;   ///< Of a shorter piece.
  int64_t longer_;  ///< The first so many pieces have one more.
};

/// Cuts k into parts for separate tasks, if the results are too few to occupy the cores of a large machine. A task
/// needs `columns` columns to be efficient. The cut changes the order of sums, so it follows from the shapes alone.
EvenCut split_k(const OrientedMatmul& gemm, int64_t kc, int64_t columns);

/// The distinct matrices of `b`, which a constant one is packed into.
int64_t matrices_of_b(const MatmulProblem& problem);

struct MatmulTiling {
  int64_t kc;
  EvenCut rows;
  EvenCut columns;
  EvenCut terms;
  double cycles;  ///< About what the whole takes on one core.
};

class TiledMatmul : public Kernel {
 public:
  void run(const Launch& launch) const final;
  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const final;
  int64_t workspace_bytes() const final;
  bool reads_unpacked_weight() const final { return true; }
  int threads() const final { return workers_; }
  Tiling tiling() const final;

 protected:
  /// `has_registers` says whether the subclass applies `in_registers`.
  TiledMatmul(const MatmulProblem& problem, const OrientedMatmul& gemm, const MatmulTiling& tiling,
              bool has_registers, const Target& target);

  struct Task {
    const Launch& launch;
    std::byte* scratch;
    TilePlace place;
    BlockIn a;  ///< The whole matrices. Whichever is a constant has no data here.
    BlockIn b;
    int64_t set;            ///< Which matrix of a constant b is meant.
    BlockOut out;           ///< The tile's first element.
    const std::byte* bias;  ///< Contiguous, in the accumulators' type, and from the tile's first element.
  };

  /// One stretch of k for a tile of C.
  struct Pass {
    Range terms;
    std::byte* c;
    int64_t c_stride;
    bool overwrites;
    bool finishes;  ///< If so, the pass is the only one, and must call `finish` for all the tile's columns.
  };

  virtual void multiply(const Task& task, const Pass& pass) const = 0;
  /// Packs one of the `pack_tasks` pieces of one matrix of a constant b.
  virtual void pack_piece(const BlockIn& b, int64_t set, int64_t piece, std::byte* packed) const = 0;

  /// A Pass as a TileGemm takes it, without an epilogue.
  TileGemm::Tile tile_of(const Task& task, const Pass& pass) const;
  /// What a Pass that finishes its tile should do in registers, if the subclass can.
  MicroEpilogue in_registers(const Task& task) const;
  /// The operands of the batch's next product, if that is the next task and they are likely not to be in cache.
  std::pair<const std::byte*, const std::byte*> next_operands(const Task& task) const;

  /// Applies the rest of the epilogue to those columns of the tile, and stores them.
  void finish(const Task& task, Range columns, const std::byte* c, int64_t c_stride) const;

  /// Ends the construction. A subclass that finishes a tile a few columns at a time needs room for only that many.
  void reserve_buffers(int64_t columns_at_once, int64_t pack_pieces, const Target& target);

  /// Whether a tile has one Pass, which finishes it.
  bool has_one_pass() const { return tiling_.terms.pieces() == 1 && !is_long_; }

  OrientedMatmul gemm_;
  MatmulTiling tiling_;
  bool is_long_;      ///< Whether a part of k needs LongSums.
  bool is_in_place_;  ///< Whether the accumulators are the result itself.
  Arena arena_;       ///< A worker's scratch memory.

 private:
  int64_t tiles() const { return gemm_.batch * tiling_.rows.pieces() * tiling_.columns.pieces(); }
  Task task_of(const Launch& launch, int worker, int64_t tile) const;
  void run_part(const Task& task, Range terms, std::byte* c) const;
  void join_parts(const Task& task, std::byte* parts) const;

  MatmulProblem problem_;
  Axes sets_;  ///< The batch, with steps through the matrices of a packed b as the strides of kOut.
  TileEpilogue epilogue_;
  bool is_simple_;  ///< Whether nothing is left after the registers, but perhaps to round to 16 bits.
  bool prefetches_batch_;
  PackKernels::Pack narrow_;
  PackKernels::Pack pack_bias_ = nullptr;
  MicroKernels::Combine add_;
  std::optional<LongSums> long_sums_;
  int64_t bias_at_ = 0;
  int64_t c_at_ = 0;
  int64_t c_stride_ = 0;
  int64_t c_buffer_bytes_ = 0;
  int64_t pack_pieces_ = 1;
  int workers_;
};

}  // namespace tilewright::cpu
