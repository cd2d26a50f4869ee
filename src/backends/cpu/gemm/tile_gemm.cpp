#include "backends/cpu/gemm/tile_gemm.h"

#include <cstdlib>

#include "backends/cpu/gemm/k_blocks.h"
#include "core/dtype_kinds.h"

namespace tilewright::cpu {
namespace {

bool multiplies_pairs(DType dtype, const Target& target) {
  return dtype == DType::bf16 && target.isa == InstructionSet::avx512 && target.extensions.avx512_bf16;
}

}  // namespace

TileGemm::TileGemm(DType dtype, int64_t sets, int64_t k, int64_t n, int64_t a_column_stride, const Target& target)
    : element_bytes_(size_of(dtype)),
      c_bytes_(size_of(sum_dtype(dtype))),
      terms_per_lane_(multiplies_pairs(dtype, target) ? 2 : 1),
      k_(k),
      kc_(aligned_kc(ceil_div(k, terms_per_lane_)) * terms_per_lane_),
      a_bytes_(c_bytes_ / terms_per_lane_),
      block_of_a_bytes_(target.l2_bytes / 2),
      panels_(Panels::balanced(sets, ceil_div(k, terms_per_lane_), n, target.vector_bytes() / c_bytes_,
                               MicroKernels::max_nr_vectors(target.isa), element_bytes_ * terms_per_lane_)),
      panel_count_(panels_.per_set()),
      mr_(MicroKernels::mr(target.isa, panels_.width / panels_.unit)) {
  const PackKernels& packing = kernels_for<PackKernels>(target);
  if (has_pairs()) {
    pack_a_ = packing.copying(dtype);
  } else if (a_column_stride != c_bytes_ || element_bytes_ != c_bytes_) {
    pack_a_ = packing.widening(dtype);
  }
  pack_b_ = has_pairs() ? packing.bf16_pairs : packing.widening(dtype);
  pack_constant_b_ = has_pairs() ? packing.bf16_pairs : packing.copying(dtype);
  has_tiny_ = packing.has_tiny_bf16;

  const auto kernels_of = [&](GemmType type) {
    const auto find = kernels_for<MicroKernels>(target).gemm;
    return Kernels{find(type, nr() / panels_.unit), find(type, panels_.width_of(panel_count_ - 1) / panels_.unit)};
  };
  kernels_ = kernels_of(has_pairs() ? GemmType::bf16_pairs : dtype == DType::f64 ? GemmType::f64 : GemmType::f32);
  if (has_pairs()) careful_kernels_ = kernels_of(GemmType::bf16_pairs_widened);
}

int64_t TileGemm::max_mc() const {
  // With a short k, the rows of C that a panel leaves in the cache count as much as those of A.
  return std::max(round_down(block_of_a_bytes_ / (std::max(kc_, kMaxKc) * a_bytes_), mr_), mr_);
}

double TileGemm::relative_cost() const { return static_cast<double>(a_bytes_) / sizeof(float); }

int64_t TileGemm::packed_bytes() const { return has_pairs() ? flag_offset(panels_.sets, 0) : panels_.bytes(); }

void TileGemm::pack_panel(const BlockIn& b, int64_t set, int64_t panel, std::byte* packed) const {
  if (k_ == 0) return;
  const Range columns = columns_of(panel);
  const int64_t row_bytes = panels_.width_of(panel) * panels_.lane_bytes;
  std::byte* const rows = packed + panels_.offset(set, panel);
  pack_constant_b_(b.from_cell(0, columns.first), k_, columns.count, rows, row_bytes);
  // A flag for each panel follows the panels, and says whether it has tiny numbers.
  if (has_pairs())
    packed[flag_offset(set, panel)] = static_cast<std::byte>(has_tiny_(rows, panels_.rows * row_bytes / a_bytes_));
}

TileGemm::Room::Room(const TileGemm& gemm, int64_t mc, const Target& target, Arena& arena)
    : depth(gemm.kc_ * balanced_kc(std::max<int64_t>(ceil_div(gemm.k_, gemm.kc_), 1),
                                   std::max<int64_t>(gemm.block_of_a_bytes_ / (mc * gemm.kc_ * gemm.a_bytes_), 1))),
      a_stride(spread_pitch(round_up(depth * gemm.a_bytes_, kLineBytes))),
      a_at(arena.add(gemm.packs_a() ? mc * a_stride : 0)),
      b_at(arena.add(gemm.kc_ * gemm.nr() * gemm.a_bytes_)),
      prefetches(2 * gemm.kc_ * gemm.nr() * gemm.element_bytes_, target, arena) {}

TileGemm::BlockOfA TileGemm::block_of_a(const Tile& tile, Range terms, const Room& room, std::byte* scratch) const {
  std::byte* const packed = scratch + room.a_at;
  if (terms.count == 0) return {terms, packed, 0, false};
  const BlockIn a = tile.a.from_cell(0, terms.first);
  if (!packs_a()) return {terms, a.data, a.row_stride, false};
  pack_a_(a, tile.m, terms.count, packed, room.a_stride);
  bool has_tiny = false;
  for (int64_t row = 0; has_pairs() && row < tile.m; ++row)
    has_tiny |= has_tiny_(packed + row * room.a_stride, round_up(terms.count, panels_.unit));
  return {terms, packed, room.a_stride, has_tiny};
}

BlockIn TileGemm::source_of_b(const Tile& tile, int64_t panel, int64_t term) const {
  if (tile.packed == nullptr) return tile.b.from_cell(term, panel * nr());
  return {tile.packed + panels_.offset(tile.set, panel, has_pairs() ? term / 2 : term),
          panels_.width_of(panel) * panels_.lane_bytes, element_bytes_};
}

void TileGemm::list_lines(const BlockIn& block, int64_t rows, int64_t columns, PrefetchLister& lister) const {
  const bool by_rows = block.column_stride == element_bytes_;
  if (!by_rows && block.row_stride != element_bytes_) return;
  const int64_t run_bytes = (by_rows ? columns : rows) * element_bytes_;
  const int64_t runs = by_rows ? rows : columns;
  const int64_t stride = by_rows ? block.row_stride : block.column_stride;
  if (stride >= 0 && stride < run_bytes + kLineBytes)
    return lister.add(block.data, (runs - 1) * stride + run_bytes - 1);
  for (int64_t run = 0; run < runs; ++run) lister.add(block.data + run * stride, run_bytes - 1);
}

void TileGemm::multiply_panel(const Tile& tile, const BlockOfA& a, int64_t panel, std::byte* c, const Room& room,
                              std::byte* scratch) const {
  const Range columns = columns_of(panel);
  const int64_t row_bytes = panels_.width_of(panel) * c_bytes_;
  const bool is_ready = tile.packed != nullptr && panels_.lane_bytes == c_bytes_;
  MicroGemm gemm{.b = scratch + room.b_at,
                 .c = c,
                 .m = tile.m,
                 .c_prefetch = tile.reuses_c ? 0 : mr_ * tile.c_stride,
                 .a_stride = a.stride,
                 .c_stride = tile.c_stride,
                 .n = columns.count};
  MicroEpilogue epilogue;
  Range terms{a.terms.first, 0};
  do {
    terms = {terms.end(), std::min(kc_, a.terms.end() - terms.end())};
    gemm.a = a.data + (terms.first - a.terms.first) * a_bytes_;
    gemm.k = has_pairs() ? ceil_div(terms.count, 2) : terms.count;
    gemm.c_init = tile.overwrites && terms.first == tile.terms.first ? kZeroRow.data() : nullptr;

    // The next block is further down this panel, or in the next panel, or goes with the next block of A.
    const bool ends_panel = terms.end() == a.terms.end();
    const bool ends_a = ends_panel && columns.end() == tile.columns.end() && terms.end() < tile.terms.end();
    const int64_t next_panel = ends_a ? tile.columns.first / nr() : ends_panel ? panel + 1 : panel;
    const int64_t next_term =
        ends_panel && !ends_a ? (columns.end() < tile.columns.end() ? a.terms : tile.terms).first : terms.end();
    const bool has_next = next_panel < panel_count_ && terms.count > 0;

    bool has_tiny = a.has_tiny;
    PrefetchList prefetches = PrefetchList::empty();
    gemm.prefetches = &prefetches;
    if (terms.count > 0 && is_ready) {
      gemm.b = source_of_b(tile, panel, terms.first).data;
      gemm.b_prefetch = has_next ? source_of_b(tile, next_panel, next_term).data - gemm.b : 0;
      has_tiny |= has_pairs() && tile.packed[flag_offset(tile.set, panel)] != std::byte{0};
    } else if (terms.count > 0) {
      pack_b_(source_of_b(tile, panel, terms.first), terms.count, columns.count, scratch + room.b_at, row_bytes);
      has_tiny |= has_pairs() && has_tiny_(gemm.b, gemm.k * row_bytes / a_bytes_);
      if (has_next) {
        PrefetchLister lister(room.prefetches, scratch);
        list_lines(source_of_b(tile, next_panel, next_term), std::min(kc_, k_ - next_term),
                   columns_of(next_panel).count, lister);
        prefetches = lister.finish();
      }
    }

    if (tile.epilogue != nullptr && terms.end() == tile.terms.end()) {
      epilogue = *tile.epilogue;
      const int64_t offset = (columns.first - tile.columns.first) * c_bytes_;
      if (epilogue.column_bias != nullptr) epilogue.column_bias += offset;
      if (epilogue.residual != nullptr) epilogue.residual += offset;
      gemm.epilogue = &epilogue;
    }
    (has_tiny ? careful_kernels_ : kernels_)[panel + 1 < panel_count_ ? 0 : 1](gemm);
  } while (terms.end() < a.terms.end());
}

}  // namespace tilewright::cpu
