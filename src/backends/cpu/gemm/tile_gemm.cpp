#include "backends/cpu/gemm/tile_gemm.h"

#include <cstdlib>

#include "backends/cpu/gemm/k_blocks.h"
#include "core/dtype_kinds.h"

namespace tilewright::cpu {
namespace {

bool multiplies_pairs(DType dtype, const Target& target) {
  return dtype == DType::bf16 && target.isa == InstructionSet::avx512 && target.extensions.avx512_bf16;
}

/// A block of B should stay in the first cache, beside the rows of A that pass it. Below half of kMaxKc, adding to
/// C would cost more than that saves.
int64_t kc_for(int64_t steps, int64_t row_bytes, const Target& target) {
  return aligned_kc(steps, kMaxKc * row_bytes <= target.l1_bytes * 2 / 3 ? kMaxKc : kMaxKc / 2);
}

}  // namespace

TileGemm::TileGemm(DType dtype, int64_t sets, int64_t k, int64_t n, int64_t a_column_stride, const Target& target)
    : element_bytes_(size_of(dtype)),
      c_bytes_(size_of(sum_dtype(dtype))),
      terms_per_lane_(multiplies_pairs(dtype, target) ? 2 : 1),
      k_(k),
      a_bytes_(c_bytes_ / terms_per_lane_),
      block_of_a_bytes_(target.l2_bytes / 2),
      panels_(Panels::balanced(sets, ceil_div(k, terms_per_lane_), n, target.vector_bytes() / c_bytes_,
                               MicroKernels::max_nr_vectors(target.isa), element_bytes_ * terms_per_lane_)),
      b_is_large_(k > target.l2_bytes / 4 / element_bytes_ / n / sets),
      panel_count_(panels_.per_set()),
      mr_(MicroKernels::mr(target.isa, panels_.width / panels_.unit)),
      kc_(kc_for(panels_.rows, panels_.width * c_bytes_, target) * terms_per_lane_) {
  const PackKernels& packing = kernels_for<PackKernels>(target);
  if (has_pairs()) {
    if (a_column_stride != element_bytes_ || k % 2 != 0) pack_a_ = packing.copying(dtype);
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
      a_stride(spread_pitch(round_up(std::clamp<int64_t>(gemm.k_, 1, depth), gemm.panels_.unit) * gemm.a_bytes_)),
      a_at(arena.add(gemm.packs_a() ? mc * a_stride : 0)),
      b_at(arena.add(gemm.kc_ * gemm.nr() * gemm.a_bytes_)),
      prefetches(gemm.kc_ * (2 * gemm.nr() + mc) * gemm.element_bytes_, target, arena) {}

TileGemm::BlockOfA TileGemm::block_of_a(const Tile& tile, Range terms, const Room& room, std::byte* scratch) const {
  std::byte* const packed = scratch + room.a_at;
  if (terms.count == 0) return {terms, packed, 0, false};
  BlockIn a = tile.a.from_cell(0, terms.first);
  int64_t columns = terms.count;
  if (packs_a()) {
    pack_a_(a, tile.m, columns, packed, room.a_stride);
    a = {packed, room.a_stride, a_bytes_};
    columns = round_up(columns, panels_.unit);
  }
  bool has_tiny = false;
  const int64_t rows_at_once = a.row_stride == columns * a_bytes_ ? tile.m : 1;
  for (int64_t row = 0; has_pairs() && row < tile.m; row += rows_at_once)
    has_tiny |= has_tiny_(a.data + row * a.row_stride, rows_at_once * columns);
  return {terms, a.data, a.row_stride, has_tiny};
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
    return lister.add_runs(block.data, 0, ceil_div((runs - 1) * stride + run_bytes, kLineBytes), kLineBytes);
  lister.add_runs(block.data, run_bytes - 1, runs, stride);
}

bool TileGemm::has_whole_vectors(const BlockIn& block, int64_t columns) const {
  return element_bytes_ == c_bytes_ && block.column_stride == c_bytes_ && columns % panels_.unit == 0;
}

bool TileGemm::copying_pays(const BlockIn& block, int64_t m, int64_t row_bytes) const {
  if (m <= 2 * mr_) return false;
  const auto address = reinterpret_cast<std::uintptr_t>(block.data) | static_cast<std::uintptr_t>(block.row_stride);
  const bool straddles_lines = address % (panels_.unit * c_bytes_) != 0;
  // On Zen 5, a B that stays in the second cache is read 5% faster in place, by up to about this many rows.
  constexpr int64_t kMostRows = 256;
  const bool stays_in_cache = k_ <= block_of_a_bytes_ / 2 / element_bytes_ / panels_.lanes;
  return straddles_lines || (block.row_stride != row_bytes && (m > kMostRows || !stays_in_cache));
}

void TileGemm::look_ahead(const Tile& tile, Range terms_of_a, int64_t panel, Range terms, PrefetchLister& lister,
                          MicroGemm& gemm) const {
  const int64_t first_panel = tile.columns.first / nr();
  int64_t term = terms.end();
  if (term == terms_of_a.end()) {
    if (columns_of(panel).end() < tile.columns.end()) {
      ++panel;
      term = terms_of_a.first;
    } else if (term < tile.terms.end()) {
      panel = first_panel;
    } else if (tile.next_a != nullptr) {
      const int64_t count = std::min(kc_, k_);
      if (tile.next_b != nullptr)
        list_lines({tile.next_b, tile.b.row_stride, tile.b.column_stride}, count, columns_of(0).count, lister);
      return list_lines({tile.next_a, tile.a.row_stride, tile.a.column_stride}, tile.m, count, lister);
    } else {
      // The tile to the right is likely to be this thread's next.
      if (++panel == panel_count_) return;
      term = tile.terms.first;
    }
  }
  const BlockIn next = source_of_b(tile, panel, term);
  if (is_ready(tile)) {
    gemm.b_prefetch = next.data - gemm.b;
  } else if (b_is_large_ || tile.next_a != nullptr) {
    list_lines(next, std::min(kc_, k_ - term), columns_of(panel).count, lister);
  }
}

void TileGemm::multiply_panel(const Tile& tile, const BlockOfA& a, int64_t panel, std::byte* c, const Room& room,
                              std::byte* scratch) const {
  const Range columns = columns_of(panel);
  const int64_t row_bytes = panels_.width_of(panel) * c_bytes_;
  MicroGemm gemm{.c = c,
                 .m = tile.m,
                 .c_prefetch = tile.prefetches_c ? mr_ * tile.c_stride : 0,
                 .a_stride = a.stride,
                 .c_stride = tile.c_stride,
                 .n = columns.count};
  MicroEpilogue epilogue;
  PrefetchList prefetches = PrefetchList::empty();
  gemm.prefetches = &prefetches;
  Range terms{a.terms.first, 0};
  do {
    terms = {terms.end(), std::min(kc_, a.terms.end() - terms.end())};
    gemm.a = a.data + (terms.first - a.terms.first) * a_bytes_;
    gemm.k = has_pairs() ? ceil_div(terms.count, 2) : terms.count;
    gemm.c_init = tile.overwrites && terms.first == tile.terms.first ? kZeroRow.data() : nullptr;
    gemm.b = scratch + room.b_at;
    gemm.b_step = MicroGemm::kDense;
    gemm.b_prefetch = 0;
    gemm.b_copy = nullptr;
    bool has_tiny = a.has_tiny;
    if (terms.count > 0) {
      const BlockIn b = source_of_b(tile, panel, terms.first);
      if (is_ready(tile)) {
        gemm.b = b.data;
        has_tiny |= has_pairs() && tile.packed[flag_offset(tile.set, panel)] != std::byte{0};
      } else if (has_whole_vectors(b, columns.count)) {
        gemm.b = b.data;
        if (copying_pays(b, tile.m, row_bytes)) gemm.b_copy = scratch + room.b_at;
        if (b.row_stride != row_bytes || gemm.b_copy != nullptr) gemm.b_step = b.row_stride;
      } else {
        pack_b_(b, terms.count, columns.count, scratch + room.b_at, row_bytes);
        has_tiny |= has_pairs() && has_tiny_(gemm.b, gemm.k * row_bytes / a_bytes_);
      }
      PrefetchLister lister(room.prefetches, scratch);
      look_ahead(tile, a.terms, panel, terms, lister, gemm);
      prefetches = lister.finish();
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
