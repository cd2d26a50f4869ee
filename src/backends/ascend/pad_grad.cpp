#include <cstring>
#include <map>

#include "backends/ascend/pad_tile.h"
#include "backends/ascend/strategies.h"
#include "backends/ascend/tiling/pad.h"

namespace tilewright::ascend {
namespace {

class GradientPlanner {
 public:
  GradientPlanner(const PadGradProblem& problem, const Program& program)
      : problem_(problem), program_(program), number_(float_number(problem.dtype)) {
    for (const PadAxis& axis : problem.axes) {
      lengths_.push_back(axis.length);
      stretches_.push_back(find_stretches(problem.mode, axis));
    }
  }

  Step step_for(int64_t budget) const {
    Step step{
        Entry::pad_grad,
        0,
        {Address::input(0) + problem_.origin[kIn], Address::output(0) + problem_.origin[kOut], Address::tables()}};
    const std::vector<PadAxis>& axes = problem_.axes;
    const PadTile tile(axes, budget, false);
    const int64_t bytes = size_of(problem_.dtype);
    PadGradTiling t{};
    t.grid = grid_of(lengths_, tile.cells);
    t.cut = static_cast<int64_t>(tile.cut);
    t.grad = operand_along(axes, kIn, bytes, number_);
    t.dx = operand_along(axes, kOut, bytes, number_);
    tile.lay_out(t.grad, tile.positions);
    tile.lay_out(t.dx, tile.cells);
    std::ranges::copy(tile.positions, t.padded);
    const int64_t readers = count_terms(t, tile);

    t.in = step.reserve("input", 2, t.grad.lanes * bytes);
    t.out = step.reserve("output", 2, t.dx.lanes * bytes);
    t.tables = step.reserve("tables", 1, (t.dx.lanes + (1 + t.border_terms) * t.border_lanes) * kFloat);
    t.wide = step.reserve("widened input", 1, (t.grad.lanes + t.border_lanes) * kFloat + kBlockBytes);
    const bool mirrors = std::ranges::any_of(stretches_[tile.cut],
                                             [](const Stretch& stretch) { return stretch.readers[1].count > 0; });
    t.reversal = step.reserve("reversal", mirrors ? 1 : 0, t.dx.lanes * kFloat);
    t.terms = step.reserve("terms", mirrors ? 2 : 1, (mirrors || readers > 1 ? t.dx.lanes : 1) * kFloat);
    t.border = reserve_summation(step, "border sums", t.border_terms, t.border_lanes);
    t.readers = reserve_summation(step, "sums", readers, t.dx.lanes);
    add_tables(step, t, tile);
    step.set_tiling(t);
    return step;
  }

 private:
  /// Sets those of the border, and returns the most of the other axes.
  int64_t count_terms(PadGradTiling& t, const PadTile& tile) const {
    Lengths outer_terms;
    Lengths inner_terms;
    int64_t read = tile.cells[tile.cut];
    int64_t read_once = read;
    for (std::size_t axis = 0; axis < stretches_.size(); ++axis) {
      const auto cells_with = [&](int64_t least, int64_t most) {
        int64_t cells = 0;
        for (const Stretch& stretch : stretches_[axis])
          cells += stretch.terms() >= least && stretch.terms() <= most ? stretch.cells.count : 0;
        return cells;
      };
      (axis > tile.cut ? inner_terms : outer_terms)
          .push_back(std::ranges::max(stretches_[axis], {}, &Stretch::terms).terms());
      if (axis <= tile.cut) continue;
      read *= cells_with(1, INT64_MAX);
      read_once *= cells_with(1, 1);
    }
    t.border_cells = read - read_once;
    t.border_lanes = round_up(t.border_cells, kBlockBytes / kFloat);
    t.border_terms = t.border_cells > 0 ? product_of(inner_terms) : 0;
    return product_of(outer_terms);
  }

  void add_tables(Step& step, PadGradTiling& t, const PadTile& tile) const {
    const GatherTable table{program_.is_950(), kFloat};
    step.add_table(
        t.tables.bytes, [t, tile, table, mode = problem_.mode, axes = problem_.axes](std::byte* entries) {
          std::map<int64_t, std::vector<int64_t>> readers;
          for_each_lane(t.grad, tile.positions, [&](int64_t lane, const Lengths& position) {
            if (const auto inner = inner_source(mode, axes, tile.cut, t.dx, position))
              readers[*inner + position[tile.cut] * t.dx.local[tile.cut]].push_back(lane);
          });
          const int64_t zero = t.grad.lanes;
          for (int64_t entry = 0; entry < t.tables.bytes / kFloat; ++entry) table.set(entries, entry, zero);
          int64_t border = 0;
          for (const auto& [lane, sources] : readers) {
            table.set(entries, lane,
                      sources.size() == 1 || table.is_950 ? sources[0] : zero + kBlockBytes / kFloat + border);
            if (sources.size() == 1) continue;
            table.set(entries, t.dx.lanes + border, lane);
            for (int64_t term = 0; term < std::ssize(sources); ++term)
              table.set(entries, t.dx.lanes + (1 + term) * t.border_lanes + border, sources[term]);
            ++border;
          }
        });
    t.reversal_at = step.add_table(t.dx.lanes * kFloat, [dx = t.dx, tile, table](std::byte* entries) {
      for_each_lane(dx, tile.cells, [&](int64_t lane, const Lengths& cell) {
        table.set(entries, lane, lane + (tile.cells[tile.cut] - 1 - 2 * cell[tile.cut]) * dx.local[tile.cut]);
      });
    });
    std::vector<StretchTiling> all;
    for (std::size_t axis = 0; axis <= tile.cut; ++axis) {
      t.first_stretch[axis] = std::ssize(all);
      for (const Stretch& stretch : stretches_[axis]) {
        const auto flat = [&](const Readers& readers, int64_t direction) {
          return StretchTiling::Readers{readers.first - direction * stretch.cells.first, readers.count,
                                        readers.period};
        };
        all.push_back({stretch.cells.end(), flat(stretch.readers[0], 1), flat(stretch.readers[1], -1)});
      }
    }
    const auto bytes = static_cast<int64_t>(all.size() * sizeof(StretchTiling));
    t.stretches_at =
        step.add_table(bytes, [all, bytes](std::byte* words) { std::memcpy(words, all.data(), bytes); });
  }

  const PadGradProblem& problem_;
  const Program& program_;
  Number number_;
  Lengths lengths_;
  std::vector<std::vector<Stretch>> stretches_;
};

Verdict plan_pad_grad(const PadGradProblem& problem, Program& program) {
  const GradientPlanner planner(problem, program);
  Lengths lengths;
  for (const PadAxis& axis : problem.axes) lengths.push_back(std::max(axis.padded(), axis.length));
  program.add(fitted(program, cells_for_balance(program, product_of(lengths), kFloat),
                     [&](int64_t cells) { return planner.step_for(cells); }));
  return Verdict::takes();
}

constexpr std::array kGradients{strategy<PadGradProblem, plan_pad_grad>("fold")};

}  // namespace

template <>
Strategies<PadGradProblem> strategies() {
  return kGradients;
}

}  // namespace tilewright::ascend
