#include "backends/ascend/tiling/pad.h"

#include "backends/ascend/copy.h"
#include "backends/ascend/pad_tile.h"
#include "backends/ascend/strategies.h"

namespace tilewright::ascend {
namespace {

Step pad_step(const PadProblem& problem, const Program& program, const std::vector<PadAxis>& axes, int64_t word,
              int64_t budget) {
  Step step{
      Entry::pad,
      0,
      {Address::input(0) + problem.origin[kIn], Address::output(0) + problem.origin[kOut], Address::tables()}};
  const PadTile tile(axes, budget, true);
  const PadMode mode = problem.mode;
  PadTiling t{};
  Lengths lengths;
  for (const PadAxis& axis : axes) lengths.push_back(axis.padded());
  t.grid = grid_of(lengths, tile.positions);
  t.cut = static_cast<int64_t>(tile.cut);
  t.is_constant = mode == PadMode::constant ? 1 : 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const int64_t length = axes[axis].length;
    const int64_t period =
        mode == PadMode::constant || mode == PadMode::edge || length == 1 ? 0 : period_of(mode, length);
    t.axes[axis] = {length, axes[axis].before, period, period - (mode == PadMode::symmetric ? 1 : 0)};
  }
  t.x = operand_along(axes, kIn, word);
  t.y = operand_along(axes, kOut, word);
  tile.lay_out(t.x, tile.cells);
  tile.lay_out(t.y, tile.positions);

  const GatherTable table{program.is_950(), word};
  t.fill = step.reserve("fill", t.is_constant, problem.element_bytes);
  const int64_t skipped = t.fill.bytes / word;
  t.in = step.reserve("input", 2, table.checked(skipped + t.x.lanes) * word);
  t.out = step.reserve("output", 2, t.y.lanes * word);
  t.table = step.reserve("table", 1, t.y.lanes * table.entry_bytes());
  const bool has_other_pieces = !axes[tile.cut].is_plain() || mode == PadMode::constant;
  t.other_table = step.reserve("border table", has_other_pieces ? 1 : 0, t.table.bytes);
  t.halves = table.reserve_halves(step, std::max(skipped + t.x.lanes, t.y.lanes));
  for (int piece = 0; piece < kPadPieces; ++piece) {
    step.add_table(t.table.bytes, [=, x = t.x, y = t.y](std::byte* entries) {
      for_each_lane(y, tile.positions, [&](int64_t lane, const Lengths& position) {
        const std::optional<int64_t> inner = inner_source(mode, axes, tile.cut, x, position);
        const int64_t along = piece == kForwards    ? position[tile.cut]
                              : piece == kBackwards ? tile.cells[tile.cut] - 1 - position[tile.cut]
                                                    : 0;
        table.set(entries, lane,
                  inner && piece != kConstant ? skipped + *inner + along * x.local[tile.cut] : position.back());
      });
    });
  }
  step.add_table(t.fill.bytes, [fill = problem.fill](std::byte* bytes) { std::ranges::copy(fill, bytes); });
  step.set_tiling(t);
  return step;
}

Verdict plan_pad(const PadProblem& problem, Program& program) {
  const int64_t word = word_within(problem.element_bytes);
  std::vector<PadAxis> axes = problem.axes;
  axes.push_back({problem.element_bytes / word, 0, 0, {word, word}});
  Lengths lengths;
  for (const PadAxis& axis : axes) lengths.push_back(std::max(axis.padded(), axis.length));
  const int64_t element = lengths.back();
  std::optional<Step> step =
      largest_that_fits(program, std::max(cells_for_balance(program, product_of(lengths), word), element), element,
                        [&](int64_t cells) { return pad_step(problem, program, axes, word, cells); });
  if (!step) return Verdict::cannot("an element is too large for the local memory");
  program.add(std::move(*step));
  return Verdict::takes();
}

constexpr std::array kPads{strategy<PadProblem, plan_pad>("gather")};

}  // namespace

template <>
Strategies<PadProblem> strategies() {
  return kPads;
}

}  // namespace tilewright::ascend
