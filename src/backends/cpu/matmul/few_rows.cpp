// The strategies for a C of few rows, which read B once, where it lies.
#include "backends/cpu/gemm/few_rows_kernels.h"
#include "backends/cpu/gemm/tile_gemm.h"
#include "backends/cpu/matmul/methods.h"

namespace tilewright::cpu {
namespace {

int64_t lanes_of(const OrientedMatmul& gemm, const Target& target) { return target.vector_bytes() / gemm.c_bytes; }

/// A constant B of f32 or f64 is a fifth faster as the micro-kernels' panels than through `axpy`, on Zen 5 and from
/// four rows on. With the same kc, both give the same bits.
std::optional<TileGemm> panels_for_constant(const OrientedMatmul& gemm, FewRowsForm form, int64_t sets,
                                            const Target& target) {
  if (form == FewRowsForm::dot || gemm.transposed || gemm.m < 4 || gemm.element_bytes != gemm.c_bytes)
    return std::nullopt;
  return TileGemm(gemm.dtype, sets, gemm.k, gemm.n, gemm.a.column_stride, target);
}

int64_t kc_of(const OrientedMatmul& gemm, FewRowsForm form, const Target& target) {
  if (const auto panels = panels_for_constant(gemm, form, 1, target)) return panels->kc();
  if (form == FewRowsForm::axpy) return aligned_kc(gemm.k);
  const int64_t lanes = lanes_of(gemm, target);
  // More than four rows pass a group of B's columns several times, so the group and A should fit the first cache.
  const int64_t fitting = target.l1_bytes / ((gemm.m + 8) * target.vector_bytes());
  const int64_t most = FewRowsGemm::kMaxDotVectors;
  return balanced_kc(ceil_div(gemm.k, lanes), gemm.m > 4 ? std::clamp<int64_t>(fitting, 1, most) : most) * lanes;
}

MatmulTiling tiling_of(const OrientedMatmul& gemm, FewRowsForm form, const Target& target) {
  const bool is_dot = form == FewRowsForm::dot;
  const int64_t kc = kc_of(gemm, form, target);
  const EvenCut terms = split_k(gemm, kc, is_dot ? 16 : 256);
  const auto panels = panels_for_constant(gemm, form, 1, target);
  const int64_t strip = panels ? panels->nr() : MicroKernels::max_nr_vectors(target.isa) * lanes_of(gemm, target);
  const int64_t unit = is_dot ? kLineBytes / gemm.c_bytes : strip;
  // The tiles of an axpy cut B's rows, which memory delivers best in long runs. So there are no more of them than
  // the cores need.
  const int64_t wanted = target.cores == 1 ? 1 : (is_dot ? 4 : 1) * target.cores;
  const int64_t shares = ceil_div(wanted, std::min(gemm.batch * terms.pieces(), wanted));
  const int64_t widest = std::max(target.l1_bytes / (gemm.m * gemm.c_bytes), unit);
  return {kc,
          {gemm.m, 1, 1},
          {gemm.n, unit, round_up(ceil_div(gemm.n, widest), shares)},
          terms,
          static_cast<double>(gemm.batch) * few_rows_cycles(gemm, form, target)};
}

class FewRows final : public TiledMatmul {
 public:
  FewRows(const MatmulProblem& problem, const OrientedMatmul& gemm, FewRowsForm form, const Target& target)
      : TiledMatmul(problem, gemm, tiling_of(gemm, form, target), false, target),
        is_dot_(form == FewRowsForm::dot),
        sets_(matrices_of_b(problem)),
        multiply_((is_dot_ ? kernels_for<FewRowsKernels>(target).dot
                           : kernels_for<FewRowsKernels>(target).axpy)(gemm.dtype)),
        widen_(kernels_for<PackKernels>(target).widening(gemm.dtype)),
        copy_(kernels_for<PackKernels>(target).copying(gemm.dtype)),
        packs_a_(gemm.element_bytes != gemm.c_bytes || gemm.a.column_stride != gemm.c_bytes),
        a_stride_(spread_pitch(round_up(tiling_.kc * gemm.c_bytes, kLineBytes))),
        a_at_(arena_.add(packs_a_ ? gemm.m * a_stride_ : 0)),
        panels_(panels_for_constant(gemm, form, sets_, target)) {
    if (panels_) room_.emplace(*panels_, gemm.m, target, arena_);
    const int64_t run_bytes = gemm.transposed ? gemm.k * gemm.c_bytes
                                              : (is_dot_ ? gemm.k : tiling_.columns.longest()) * gemm.element_bytes;
    packed_stride_ = round_up(run_bytes, kLineBytes);
    reserve_buffers(tiling_.columns.longest(), gemm.transposed ? 1 : tiling_.columns.pieces(), target);
  }

  int64_t packed_bytes() const override {
    return panels_ ? panels_->packed_bytes()
                   : memory_product(sets_, memory_product(runs_per_set(), packed_stride_));
  }
  bool packing_pays() const override { return !is_dot_ || gemm_.transposed; }
  std::string packed_form() const override {
    if (panels_) return panels_->packed_form();
    if (gemm_.transposed) return "widened rows";
    return is_dot_ ? "columns" : concat("rows in ", tiling_.columns.pieces(), " tiles");
  }

 private:
  /// A constant is packed into aligned runs, in the orientation that its kernel reads: the rows of A, widened; the
  /// columns of a dot's B; or the rows of each tile of an axpy's B, so that a tile is one stretch of memory.
  int64_t runs_per_set() const {
    return gemm_.transposed ? gemm_.m : is_dot_ ? gemm_.n : memory_product(tiling_.columns.pieces(), gemm_.k);
  }
  int64_t packed_offset(int64_t set, int64_t run) const { return (set * runs_per_set() + run) * packed_stride_; }

  void pack_piece(const BlockIn& b, int64_t set, int64_t piece, std::byte* packed) const override {
    if (gemm_.transposed) return widen_(b, gemm_.m, gemm_.k, packed + packed_offset(set, 0), packed_stride_);
    const Range columns = tiling_.columns.piece(piece);
    const BlockIn tile = b.from_cell(0, columns.first);
    if (panels_) {
      for (int64_t column = columns.first; column < columns.end(); column += panels_->nr())
        panels_->pack_panel(b, set, column / panels_->nr(), packed);
    } else if (is_dot_) {
      copy_({tile.data, tile.column_stride, tile.row_stride}, columns.count, gemm_.k,
            packed + packed_offset(set, columns.first), packed_stride_);
    } else {
      copy_(tile, gemm_.k, columns.count, packed + packed_offset(set, piece * gemm_.k), packed_stride_);
    }
  }

  /// From the tile's first column.
  BlockIn view_of_b(const Task& task) const {
    const int64_t column = task.place.columns.first;
    if (task.launch.packed == nullptr || gemm_.transposed) return task.b.from_cell(0, column);
    if (is_dot_) return {task.launch.packed + packed_offset(task.set, column), gemm_.element_bytes, packed_stride_};
    const int64_t run = tiling_.columns.index_of(column) * gemm_.k;
    return {task.launch.packed + packed_offset(task.set, run), packed_stride_, gemm_.element_bytes};
  }

  void multiply(const Task& task, const Pass& pass) const override {
    if (panels_ && task.launch.packed != nullptr) {
      panels_->multiply(tile_of(task, pass), *room_, task.scratch, [](Range, const std::byte*) {});
    } else {
      multiply_in_place(task, pass);
    }
    if (pass.finishes) finish(task, task.place.columns, pass.c, pass.c_stride);
  }

  void multiply_in_place(const Task& task, const Pass& pass) const {
    const bool a_is_constant = task.launch.packed != nullptr && gemm_.transposed;
    const BlockIn a = a_is_constant
                          ? BlockIn{task.launch.packed + packed_offset(task.set, 0), packed_stride_, gemm_.c_bytes}
                          : task.a;
    const BlockIn b = view_of_b(task);
    FewRowsGemm gemm{.m = gemm_.m,
                     .n = task.place.columns.count,
                     .a_stride = a.row_stride,
                     .b_stride = is_dot_ ? b.column_stride : b.row_stride,
                     .c = pass.c,
                     .c_stride = pass.c_stride,
                     .accumulates = !pass.overwrites};
    for (int64_t term = pass.terms.first; term < pass.terms.end(); term += gemm.k) {
      gemm.k = std::min(tiling_.kc, pass.terms.end() - term);
      gemm.a = a.from_cell(0, term).data;
      gemm.b = b.from_cell(term, 0).data;
      if (packs_a_ && !a_is_constant) {
        widen_(a.from_cell(0, term), gemm.m, gemm.k, task.scratch + a_at_, a_stride_);
        gemm.a = task.scratch + a_at_;
        gemm.a_stride = a_stride_;
      }
      multiply_(gemm);
      gemm.accumulates = true;
    }
  }

  bool is_dot_;
  int64_t sets_;
  FewRowsKernels::Gemm multiply_;
  PackKernels::Pack widen_;
  PackKernels::Pack copy_;
  bool packs_a_;
  int64_t a_stride_;
  int64_t a_at_;
  std::optional<TileGemm> panels_;
  std::optional<TileGemm::Room> room_;
  int64_t packed_stride_;
};

}  // namespace

double few_rows_cycles(const OrientedMatmul& gemm, FewRowsForm form, const Target& target) {
  const int64_t lanes = lanes_of(gemm, target);
  const auto m = static_cast<double>(gemm.m);
  const auto n = static_cast<double>(gemm.n);
  const auto k = static_cast<double>(gemm.k);
  // A vector of B takes a cycle to arrive, however few the rows.
  const double per_vector = std::max(0.62 * m, 1.0);
  const double moving = (gemm.out.column_stride == gemm.element_bytes ? 0 : 100 + 1.5 * m * n) +
                        (gemm.a.column_stride == gemm.element_bytes ? 0 : 6 * m * k / static_cast<double>(lanes));
  if (form == FewRowsForm::axpy) {
    // The vectors after the last whole strip go one at a time, and wait for their own accumulators.
    const int64_t strip = MicroKernels::max_nr_vectors(target.isa) * lanes;
    const int64_t in_strips = round_down(gemm.n, strip) / lanes;
    const int64_t waits = (ceil_div(gemm.n, lanes) - in_strips) * ceil_div(gemm.m, 4);
    return 100 + moving + 4 * m * static_cast<double>(in_strips) +
           (static_cast<double>(in_strips) * per_vector + 4 * static_cast<double>(waits)) * k;
  }
  const auto sums = static_cast<double>(ceil_div(gemm.k, kc_of(gemm, form, target)));
  return 100 + moving +
         static_cast<double>(round_up(gemm.n, gemm.m > 2 ? 4 : 8)) *
             (static_cast<double>(ceil_div(gemm.k, lanes)) * per_vector + 2.5 * m * sums);
}

std::unique_ptr<Kernel> build_few_rows(const MatmulProblem& problem, const OrientedMatmul& gemm, FewRowsForm form,
                                       const Target& target) {
  return std::make_unique<FewRows>(problem, gemm, form, target);
}

}  // namespace tilewright::cpu
