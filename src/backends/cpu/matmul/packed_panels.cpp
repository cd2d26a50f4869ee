// The strategy for anything: tiles of the result, each a TileGemm.
#include <cmath>
#include <limits>
#include <tuple>

#include "backends/cpu/gemm/tile_gemm.h"
#include "backends/cpu/matmul/methods.h"

namespace tilewright::cpu {
namespace {

/// What the parts of a tile cost for each step of k, in cycles on Zen 5.
struct Rates {
  Rates(const OrientedMatmul& gemm, const TileGemm& tiles, const Target& target) {
    const auto lanes = static_cast<double>(target.vector_bytes()) / static_cast<double>(gemm.c_bytes);
    per_product = tiles.relative_cost() * 2 / static_cast<double>(target.vector_bytes());
    const auto packing = [&](const BlockIn& view) {
      if (view.column_stride == gemm.element_bytes) return 2 / lanes;
      return view.row_stride == gemm.element_bytes ? 4 / lanes : 2.0;
    };
    per_row = tiles.packs_a() ? 1.5 * packing(gemm.a) : 1 / lanes;
    per_column = packing(gemm.b);
  }

  double of_tile(int64_t rows, int64_t columns) const {
    return static_cast<double>(rows) * (per_row + per_product * static_cast<double>(columns)) +
           per_column * static_cast<double>(columns);
  }

  double per_product;
  double per_row;
  double per_column;
};

/// Each tile packs or fetches its own rows of A and columns of B, so large tiles do less work. Small ones keep all
/// the cores busy until the end.
MatmulTiling tiling_of(const OrientedMatmul& gemm, const TileGemm& tiles, const Target& target) {
  const Rates rates(gemm, tiles, target);
  const EvenCut terms = split_k(gemm, tiles.kc(), tiles.nr());
  const int64_t cores = target.cores;
  const int64_t others = std::min(gemm.batch * terms.pieces(), 64 * cores);
  const int64_t least_rows = ceil_div(gemm.m, tiles.max_mc());
  const auto fewest_columns = [&](int64_t rows) {
    // Accumulators that wait in a buffer for the next block of k should stay within the second cache.
    return ceil_div(gemm.n, std::max(round_down(target.l2_bytes / (rows * gemm.c_bytes), tiles.nr()), tiles.nr()));
  };
  const auto more = [](int64_t extra) { return extra + 1 + extra / 8; };

  MatmulTiling best{tiles.kc(),
                    {gemm.m, 1, 1},
                    {gemm.n, 1, 1},
                    terms,
                    static_cast<double>(gemm.batch) * packed_panels_cycles(gemm, target)};
  double least_time = std::numeric_limits<double>::infinity();
  for (int64_t extra_rows = 0; extra_rows < 8 * cores; extra_rows = more(extra_rows)) {
    // Few rows are shared out evenly, at the price of some shorter micro-tiles.
    const EvenCut rows(gemm.m, gemm.m < 16 * tiles.mr() ? 1 : tiles.mr(), least_rows + extra_rows);
    for (int64_t extra_columns = 0; extra_columns < 8 * cores; extra_columns = more(extra_columns)) {
      const EvenCut columns(gemm.n, tiles.nr(), fewest_columns(rows.longest()) + extra_columns);
      const double tasks = static_cast<double>(others) * static_cast<double>(rows.pieces() * columns.pieces());
      const double mean = rates.of_tile(ceil_div(gemm.m, rows.pieces()), ceil_div(gemm.n, columns.pieces()));
      const double longest = rates.of_tile(rows.longest(), columns.longest());
      // The last round may leave cores idle, and a core that starts late or runs slowly delays the end by a part of
      // a tile.
      const double rounds = std::ceil(tasks / static_cast<double>(cores));
      const double time = rounds * mean + (longest - mean) + (cores > 1 ? 0.1 * longest : 0);
      if (time < least_time) {
        least_time = time;
        best.rows = rows;
        best.columns = columns;
      }
    }
  }
  return best;
}

class PackedPanels final : public TiledMatmul {
 public:
  PackedPanels(const MatmulProblem& problem, const OrientedMatmul& gemm, const TileGemm& tiles,
               const Target& target)
      : TiledMatmul(problem, gemm, tiling_of(gemm, tiles, target), true, target),
        tiles_(tiles),
        room_(tiles, tiling_.rows.longest(), target, arena_),
        reuses_c_(!is_in_place_ && has_one_pass() && gemm.k <= room_.depth),
        prefetches_c_(!reuses_c_ && gemm.batch * gemm.m * gemm.n > target.l2_bytes / gemm.c_bytes / 2) {
    reserve_buffers(reuses_c_ ? tiles.nr() : tiling_.columns.longest(), ceil_div(gemm.n, tiles.nr()), target);
  }

  int64_t packed_bytes() const override { return tiles_.packed_bytes(); }
  std::string packed_form() const override { return tiles_.packed_form(); }

 private:
  void pack_piece(const BlockIn& b, int64_t set, int64_t piece, std::byte* packed) const override {
    tiles_.pack_panel(b, set, piece, packed);
  }

  void multiply(const Task& task, const Pass& pass) const override {
    const MicroEpilogue epilogue = in_registers(task);
    TileGemm::Tile tile = tile_of(task, pass);
    tile.reuses_c = reuses_c_;
    tile.prefetches_c = prefetches_c_;
    if (pass.finishes) tile.epilogue = &epilogue;
    std::tie(tile.next_a, tile.next_b) = next_operands(task);
    tiles_.multiply(tile, room_, task.scratch, [&](Range columns, const std::byte* c) {
      if (pass.finishes) finish(task, columns, c, pass.c_stride);
    });
  }

  TileGemm tiles_;
  TileGemm::Room room_;
  bool reuses_c_;
  bool prefetches_c_;
};

}  // namespace

double packed_panels_cycles(const OrientedMatmul& gemm, const Target& target) {
  const TileGemm tiles(gemm.dtype, 1, gemm.k, gemm.n, gemm.a.column_stride, target);
  const int64_t lanes = target.vector_bytes() / gemm.c_bytes;
  const int64_t columns = round_up(gemm.n, lanes);
  const auto vectors = static_cast<double>(gemm.m * ceil_div(gemm.n, lanes));
  const bool moves = gemm.out.column_stride != gemm.element_bytes;
  // A step of k takes at least the latency of a multiply-add.
  return 200 + 2 * vectors + (moves ? 1.5 * static_cast<double>(gemm.m * gemm.n) : 0) +
         std::max(Rates(gemm, tiles, target).of_tile(gemm.m, columns), 4.0) * static_cast<double>(gemm.k);
}

std::unique_ptr<Kernel> build_packed_panels(const MatmulProblem& problem, const Target& target) {
  const OrientedMatmul gemm(problem, false);
  const TileGemm tiles(gemm.dtype, matrices_of_b(problem), gemm.k, gemm.n, gemm.a.column_stride, target);
  return std::make_unique<PackedPanels>(problem, gemm, tiles, target);
}

}  // namespace tilewright::cpu
