// The pass that takes a few short rows at a time, each as a matrix. Its first pass reads them and transposes, and
// its last writes them, so a row of 64 or 128 items takes only two sweeps.
#include <limits>
#include <optional>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/fft/line_pass.h"
#include "backends/cpu/fft/panel_fft.h"
#include "backends/cpu/fft/row_kernels.h"
#include "backends/cpu/parallel.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

/// The panels' type, as one row sees it.
PanelType block_of(PanelType type) {
  type.lanes = RowKernels::kBlock / size_of(type.precision);
  type.point_bytes = 2 * RowKernels::kBlock;
  return type;
}

int64_t rows_per_group(const PanelType& type) { return type.lanes / block_of(type).lanes; }

struct RowChoice {
  int64_t radix;
  std::size_t axis;  ///< Of the batch, along which rows make groups.
  double cycles;
};

bool are_plain_rows(const Lines& lines) {
  const FftAxis& axis = lines.axis;
  return axis.kind == FftKind::complex && axis.present == axis.length && lines.from.form == Form::interleaved &&
         lines.to.form == Form::interleaved && axis.stride[kIn] == lines.from.item_bytes() &&
         axis.stride[kOut] == lines.to.item_bytes();
}

std::optional<RowChoice> choose_rows(const Lines& lines, const PanelType& type) {
  // For each point: the first pass with its twiddles and shuffles, and the last one's shuffles.
  constexpr double kEndsCycles = 7;
  constexpr double kGroupCycles = 20;
  const int64_t n = lines.axis.length;
  const int64_t rows = rows_per_group(type);
  const int64_t side = block_of(type).lanes;
  if (!are_plain_rows(lines) || n > type.target.l2_bytes / rows / lines.to.item_bytes()) return std::nullopt;
  const Axes batch = lines.batch_or_one();
  const auto groups_along = [&](const Axis& axis) {
    return volume(batch) / axis.length * (axis.length / rows + axis.length % rows);
  };
  // Of equals the innermost, whose rows are nearest to each other.
  const auto along = std::ranges::min_element(batch.rbegin(), batch.rend(), {}, groups_along);
  const double slowdown = crowding(2 * rows * n * lines.to.item_bytes(), type.target);

  std::optional<RowChoice> best;
  for (const int64_t radix : RowKernels::kFirstRadices) {
    const int64_t columns = n / radix;
    if (n % radix != 0 || columns < side || choose_algorithm(columns, false).algorithm != Algorithm::mixed_radix ||
        !EdgeKernels::has_edge(radices_of(columns).back()))
      continue;
    const double panel =
        panel_cycles(FftKind::complex, columns) + kEndsCycles * static_cast<double>(round_up(columns, side));
    const double cycles = static_cast<double>(groups_along(*along)) * slowdown *
                          (kGroupCycles + panel * static_cast<double>(radix) / static_cast<double>(side));
    if (!best || cycles < best->cycles) best = {radix, static_cast<std::size_t>(batch.rend() - along - 1), cycles};
  }
  return best;
}

Table column_twiddles(const Lines& lines, int64_t radix, const PanelType& block) {
  const int64_t n = lines.axis.length;
  const int64_t columns = n / radix;
  const Roots roots(n, block.precision);
  return Table::of_points(block, ceil_div(columns, block.lanes) * (radix - 1), [&](int64_t point, int64_t lane) {
    const int64_t column = std::min(point / (radix - 1) * block.lanes, columns - block.lanes) + lane;
    const Number root = roots(column * (point % (radix - 1) + 1));
    return lines.inverse ? std::conj(root) : root;
  });
}

class ShortRowsPass final : public LinePass {
 public:
  ShortRowsPass(const Lines& lines, const RowChoice& choice, const PanelType& type)
      : lines_(lines),
        choice_(choice),
        columns_(lines.axis.length / choice.radix),
        group_rows_(rows_per_group(type)),
        group_panels_(choice.radix / block_of(type).lanes),
        cache_bytes_(type.target.l2_bytes),
        row_stride_(lines.batch_or_one()[choice.axis].stride),
        fft_(make_mixed_radix({columns_}, false, type)),
        last_(fft_->edge_passes()->last_pass()),
        first_kernel_(kernels_for<RowKernels>(type.target).first(type.precision, choice.radix)),
        last_kernel_(kernels_for<RowKernels>(type.target).last(type.precision, columns_ / last_.places)),
        twiddles_(column_twiddles(lines, choice.radix, block_of(type))),
        pitch_(round_up(fft_->panel_bytes, kWorkspaceAlignment) | kWorkspaceAlignment),
        // Enough groups to share the cost of the calls, and so few that reading and writing overlap.
        tile_groups_(std::max<int64_t>(type.target.l1_bytes / 8 / (group_panels_ * pitch_), 1)),
        grid_(lines.batch_or_one(), tile(), {}),
        workers_(plan_workers(type.target, grid_.tiles(), cost_bytes(choice.cycles))) {
    for (int64_t column = 0; column < columns_; ++column)
      slots_.push_back(fft_->in[2 * (lines.inverse ? (columns_ - column) % columns_ : column)]);
  }

  void run(Place from, Place to, const Launch& launch) const override {
    const int64_t row_bytes = lines_.axis.length * lines_.to.item_bytes();
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      std::byte* const scratch = launch.workspace + worker * scratch_bytes();
      for (TileGrid::Cursor tile(grid_, begin); begin < end; ++begin) {
        Place in = from + read_step(tile.origin());
        Place out = to + write_step(tile.origin());
        const int64_t rows = tile.along(choice_.axis).count;
        tile.advance();
        Ahead ahead;
        const int64_t bytes = rows * row_bytes;
        const auto spanned = [&](std::size_t operand) { return (rows - 1) * row_stride_[operand] + row_bytes; };
        foresee(ahead, 0, from + read_step(tile.origin()), spanned(kIn), bytes, cache_bytes_);
        if (to.re != from.re) foresee(ahead, 1, to + write_step(tile.origin()), spanned(kOut), bytes, cache_bytes_);

        const int64_t whole = rows / group_rows_;
        transform(in, out, whole, group_rows_, scratch, ahead);
        for (int64_t row = whole * group_rows_; row < rows; ++row)
          transform(in + read_step(row_stride_) * row, out + write_step(row_stride_) * row, 1, 1, scratch, ahead);
      }
    });
  }

  int64_t workspace_bytes() const override { return workers_ * scratch_bytes(); }
  int64_t table_bytes() const override {
    return fft_->table_bytes + twiddles_.bytes() + columns_ * int64_t{sizeof(Slot)};
  }
  int threads() const override { return workers_; }
  Tiling tiling() const override {
    return {
        {"matrix", {choice_.radix, columns_}}, {"rows", {grid_.tile()[choice_.axis]}}, {"tiles", {grid_.tiles()}}};
  }

 private:
  int64_t scratch_bytes() const { return tile_groups_ * group_panels_ * pitch_; }

  Lengths tile() const {
    const Axes batch = lines_.batch_or_one();
    Lengths tile(batch.size(), 1);
    tile[choice_.axis] = std::min(tile_groups_ * group_rows_, batch[choice_.axis].length);
    return tile;
  }

  /// A group has all its rows, or one.
  void transform(Place from, Place to, int64_t groups, int64_t rows, std::byte* scratch, Ahead& ahead) const {
    const auto in_memory = [&](Place first, std::size_t operand) {
      const int64_t step = row_stride_[operand];
      return RowGroups{first.re, rows > 1 ? step : 0, rows * step, groups, choice_.radix, {scratch, pitch_}};
    };
    first_kernel_({columns_, lines_.inverse, twiddles_.data(), slots_.data()}, in_memory(from, kIn), ahead);
    if (last_.places > 1) fft_->run_row({scratch, pitch_}, groups * group_panels_, nullptr, {.last = true}, ahead);
    last_kernel_(last_, in_memory(to, kOut), lines_.scale, ahead);
  }

  Lines lines_;
  RowChoice choice_;
  int64_t columns_;
  int64_t group_rows_;
  int64_t group_panels_;
  int64_t cache_bytes_;
  Offsets row_stride_;
  std::unique_ptr<PanelFft> fft_;
  EdgePass last_;
  RowKernels::First first_kernel_;
  RowKernels::Last last_kernel_;
  Table twiddles_;
  std::vector<Slot> slots_;
  int64_t pitch_;
  int64_t tile_groups_;
  TileGrid grid_;
  int workers_;
};

}  // namespace

double short_rows_cycles(const Lines& lines, const Target& target) {
  const std::optional<RowChoice> choice = choose_rows(lines, PanelType(lines.to.number, target));
  return choice ? choice->cycles : std::numeric_limits<double>::infinity();
}

std::unique_ptr<LinePass> build_short_rows_pass(const Lines& lines, const Target& target) {
  const PanelType type(lines.to.number, target);
  return std::make_unique<ShortRowsPass>(lines, choose_rows(lines, type).value_or(RowChoice{}), type);
}

}  // namespace tilewright::cpu
