// GEMM for one tile of C, on the calling thread: the cache blocking and the packing around the micro-kernels.
#pragma once

#include "backends/cpu/gemm/pack_kernels.h"
#include "backends/cpu/gemm/panels.h"
#include "backends/cpu/gemm/prefetch_lister.h"

namespace tilewright::cpu {

/// A and B are views with any strides, of f16, bf16, f32 or f64. C has contiguous rows of f32, or of f64.
///
/// A block of A, mc rows by some blocks of k, stays in the second cache while the panels of B pass it. A is read
/// where it lies if the micro-kernel can do that. B is packed beforehand, or one kc x nr block at a time, just
/// before or during its first use, or not at all where that would not pay. An element's bits depend on none of
/// this, nor on the tile.
class TileGemm {
 public:
  /// For `sets` matrices B of k x n, and an A with that distance in bytes between its columns.
  TileGemm(DType dtype, int64_t sets, int64_t k, int64_t n, int64_t a_column_stride, const Target& target);

  int64_t mr() const { return mr_; }
  int64_t nr() const { return panels_.width; }
  /// In elements of k.
  int64_t kc() const { return kc_; }
  bool packs_a() const { return pack_a_ != nullptr; }
  /// The most rows that a tile should have.
  int64_t max_mc() const;
  /// The time of a multiply-add, relative to float32's.
  double relative_cost() const;

  /// A B that is packed beforehand keeps its type, so 16-bit weights take half the memory and bandwidth.
  int64_t packed_bytes() const;
  std::string packed_form() const { return panels_.form(); }
  void pack_panel(const BlockIn& b, int64_t set, int64_t panel, std::byte* packed) const;

  /// Where the buffers for tiles of up to `mc` rows lie in a worker's scratch memory.
  struct Room {
    Room(const TileGemm& gemm, int64_t mc, const Target& target, Arena& arena);

    int64_t depth;  ///< The columns of a block of A.
    int64_t a_stride;
    int64_t a_at;
    int64_t b_at;
    PrefetchLister::Room prefetches;
  };

  struct Tile {
    BlockIn a;                ///< From the tile's first row, and from column 0.
    BlockIn b;                ///< The whole matrix. It is not read if `packed` is given.
    const std::byte* packed;  ///< All the sets.
    int64_t set;
    int64_t m;
    Range columns;  ///< They start at a multiple of nr.
    Range terms;    ///< They start at a multiple of kc.
    std::byte* c;   ///< The tile's first element.
    int64_t c_stride;
    bool overwrites;
    /// Whether all the panels use the same nr columns of `c`, which needs all the terms within a Room's depth.
    bool reuses_c = false;
    const MicroEpilogue* epilogue = nullptr;  ///< Optional, and for the tile's first element.
    bool prefetches_c = false;
    // If given, the `a` and `b` of the next tile, which has the same shape. Their first blocks are prefetched.
    const std::byte* next_a = nullptr;
    const std::byte* next_b = nullptr;
  };

  /// Calls after_panel(columns, c) as soon as some columns are complete, while they are in cache.
  template <class AfterPanel>
  void multiply(const Tile& tile, const Room& room, std::byte* scratch, AfterPanel after_panel) const {
    const int64_t first_panel = tile.columns.first / nr();
    Range terms{tile.terms.first, 0};
    do {
      terms = {terms.end(), std::min(room.depth, tile.terms.end() - terms.end())};
      const BlockOfA a = block_of_a(tile, terms, room, scratch);
      for (int64_t panel = first_panel; panel * nr() < tile.columns.end(); ++panel) {
        std::byte* const c = tile.c + (tile.reuses_c ? 0 : (panel - first_panel) * nr() * c_bytes_);
        multiply_panel(tile, a, panel, c, room, scratch);
        if (terms.end() == tile.terms.end()) after_panel(columns_of(panel), c);
      }
    } while (terms.end() < tile.terms.end());
  }

 private:
  struct BlockOfA {
    Range terms;
    const std::byte* data;
    int64_t stride;
    bool has_tiny;
  };
  /// The micro-kernels for the full panels and for the last one.
  using Kernels = std::array<MicroKernels::Gemm, 2>;

  /// Whether the micro-kernel can read a B that was packed beforehand, which it cannot if that has to be widened.
  bool is_ready(const Tile& tile) const { return tile.packed != nullptr && panels_.lane_bytes == c_bytes_; }
  bool has_pairs() const { return terms_per_lane_ == 2; }
  Range columns_of(int64_t panel) const { return {panel * nr(), std::min(nr(), panels_.lanes - panel * nr())}; }
  int64_t flag_offset(int64_t set, int64_t panel) const { return panels_.bytes() + set * panel_count_ + panel; }

  BlockOfA block_of_a(const Tile& tile, Range terms, const Room& room, std::byte* scratch) const;
  void multiply_panel(const Tile& tile, const BlockOfA& a, int64_t panel, std::byte* c, const Room& room,
                      std::byte* scratch) const;
  /// Where the block of B that starts at that term lies, before any packing during the run.
  BlockIn source_of_b(const Tile& tile, int64_t panel, int64_t term) const;
  /// Whether the micro-kernel can read that block of B where it lies.
  bool has_whole_vectors(const BlockIn& block, int64_t columns) const;
  /// Whether the first rows of A should leave a packed copy of such a block for the others.
  bool copying_pays(const BlockIn& block, int64_t m, int64_t row_bytes) const;
  /// Lists what the block of B after those terms of that panel will read, and sets the micro-kernel to prefetch it.
  void look_ahead(const Tile& tile, Range terms_of_a, int64_t panel, Range terms, PrefetchLister& lister,
                  MicroGemm& gemm) const;
  void list_lines(const BlockIn& block, int64_t rows, int64_t columns, PrefetchLister& lister) const;

  int64_t element_bytes_;
  int64_t c_bytes_;
  int64_t terms_per_lane_;
  int64_t k_;
  int64_t a_bytes_;  ///< Of an element as the micro-kernel reads it.
  int64_t block_of_a_bytes_;
  Panels panels_;
  bool b_is_large_;  ///< A small B is likely to be in cache, and then listing its lines would only cost time.
  int64_t panel_count_;
  int64_t mr_;
  int64_t kc_;
  PackKernels::Pack pack_a_ = nullptr;
  PackKernels::Pack pack_b_;
  PackKernels::Pack pack_constant_b_;
  bool (*has_tiny_)(const std::byte*, int64_t);
  Kernels kernels_{};
  Kernels careful_kernels_{};  ///< For bf16 pairs that hold tiny numbers.
};

}  // namespace tilewright::cpu
