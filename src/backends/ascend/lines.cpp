#include "backends/ascend/lines.h"

#include <algorithm>
#include <bit>

#include "ops/activation.h"

namespace tilewright::ascend {
namespace {

// Brcb spreads 8 entries a repeat, of which a call has at most 255.
constexpr int64_t kMostLines = 2040;
// Lines are split until there are this many tiles. It is no Target's, so that the bits do not depend on the cores.
constexpr int64_t kEnoughTiles = 192;

}  // namespace

Axes with_line(Axes batch, const Axis& line) {
  if (batch.empty()) batch.emplace_back();
  batch.push_back(line);
  return batch;
}

std::uint64_t key_of(const Activation& activation) {
  require_basic("ascend", activation);
  return activation.kind == Activation::Kind::none   ? kNoActivation
         : activation.kind == Activation::Kind::relu ? kRelu
                                                     : kSilu;
}

LinesPlanner::LinesPlanner(Program& program, Entry entry, std::uint64_t key, LinesNeeds needs, Lengths lengths,
                           std::vector<Tensor> tensors, bool must_be_rows)
    : staging(program),
      program_(program),
      entry_(entry),
      key_(key),
      lengths_(std::move(lengths)),
      tensors_(std::move(tensors)) {
  tiling.needs = needs;
  for (const Tensor& tensor : tensors_) float_number(tensor.dtype);
  const std::size_t line = lengths_.size() - 1;
  const auto is_adjacent = [&](const Tensor& tensor, std::size_t axis) {
    return lengths_[axis] == 1 || tensor.strides[axis] == tensor.element_bytes();
  };
  for (std::size_t axis = 0; axis < line; ++axis) lane_ = lengths_[axis] >= lengths_[lane_] ? axis : lane_;
  if (!must_be_rows && (lengths_[line] == 1 || !is_adjacent(tensors_[0], line))) {
    for (std::size_t axis = 0; axis < line; ++axis) {
      if (lengths_[axis] == 1 || !is_adjacent(tensors_[0], axis)) continue;
      lane_ = axis;
      is_across_ = true;
    }
  }
  std::vector<std::size_t> order = order_of_entries();
  if (!is_across_) std::rotate(order.begin(), order.end() - 1, order.end());
  for (Tensor& tensor : tensors_) {
    if (!is_adjacent(tensor, order[0])) staging.replace(tensor, lengths_, order);
  }
}

std::vector<std::size_t> LinesPlanner::order_of_entries() const {
  std::vector<std::size_t> order{lane_};
  for (std::size_t axis = lengths_.size() - 1; axis-- > 0;) {
    if (axis != lane_) order.push_back(axis);
  }
  order.push_back(lengths_.size() - 1);
  return order;
}

Step LinesPlanner::step_for(int64_t lines, int64_t chunk) const {
  Step step{entry_, key_};
  const int64_t length = lengths_.back();
  LinesTiling t = tiling;
  // A chunk has whole channels, or lies within one.
  t.segment = t.channel > chunk ? t.channel : length;
  t.chunk = t.channel > 0 && t.channel <= chunk ? round_down(chunk, t.channel) : chunk;
  t.across = is_across_ ? 1 : 0;
  Lengths lengths;
  Lengths tile(lengths_.size(), 1);
  const std::vector<std::size_t> order = order_of_entries();
  for (std::size_t place = order.size() - 1; place-- > 0;) lengths.push_back(lengths_[order[place]]);
  lengths.push_back(length);
  tile.end()[-2] = lines;
  tile.back() = part_;
  t.grid = grid_of(lengths, tile);

  const int64_t cells = round_up(
      is_across_ ? t.chunk * round_up(lines, kPitchLanes) : lines * round_up(t.chunk, kPitchLanes), kRepeatLanes);
  const auto widest = [&](bool of_outputs, int64_t& count) {
    int64_t bytes = 0;
    for (const Tensor& tensor : tensors_) {
      if (tensor.is_output != of_outputs) continue;
      bytes = std::max(bytes, tensor.element_bytes());
      count += 2;
    }
    return bytes;
  };
  int64_t inputs = 0;
  int64_t outputs = 0;
  const int64_t in_bytes = widest(false, inputs);
  const int64_t out_bytes = widest(true, outputs);
  const int64_t vector = round_up(lines, kRepeatLanes) * kFloat;
  const int64_t channels = t.channel > 0 ? lines * round_up(ceil_div(t.chunk, t.channel), kPitchLanes) * kFloat : 0;
  const int64_t chunks =
      std::min(part_, length) / std::min(t.segment, part_) * ceil_div(std::min(t.segment, part_), t.chunk);
  t.in = step.reserve("input", inputs, cells * in_bytes);
  t.out = step.reserve("output", outputs, cells * out_bytes);
  t.entries_in = step.reserve("entries in", 2 * entries_in_, t.channel > 0 ? channels : vector);
  t.entries_out = step.reserve("entries out", 2 * entries_out_, vector);
  t.tiles = step.reserve("tiles", t.needs.tiles, cells * kFloat);
  t.vectors = step.reserve(
      "statistics", t.needs.vectors + t.needs.statistics * std::bit_width(static_cast<std::uint64_t>(chunks - 1)),
      vector);
  t.blocks = step.reserve("blocks", is_across_ ? 0 : 1, std::max(round_up(lines, 8) * kBlockBytes, channels));
  t.mask = step.reserve("mask", 1, std::max(cells, vector / kFloat) / 8);
  step.set_tiling(t);
  return step;
}

Verdict LinesPlanner::cut(Share share, int64_t entries_in, int64_t entries_out) {
  entries_in_ = entries_in;
  entries_out_ = entries_out;
  const int64_t length = part_ = lengths_.back();
  const int64_t longest = std::min(length, program_.chip.ub_bytes / kFloat);
  // Lines that lie side by side are loaded as rows, and half a repeat of those still pays if it saves a second
  // pass.
  least_lines_ = is_across_ ? std::min(lengths_[lane_], kRepeatLanes) : 1;
  const auto holds = [&](int64_t lines) {
    return length == longest && step_for(lines, length).fits(program_.chip);
  };
  if (share == Share::resident && !holds(least_lines_)) least_lines_ = std::min(least_lines_, kRepeatLanes / 2);
  chunk_ = length;
  if (share == Share::resident)
    return holds(least_lines_) ? Verdict::takes() : Verdict::cannot("a line does not fit the local memory");
  if (share != Share::streamed && holds(least_lines_)) return Verdict::takes();

  fitted(program_, std::min(longest, ceil_div(length, 2)), [&](int64_t size) {
    chunk_ = is_across_ || size < kPitchLanes ? size : round_down(size, kPitchLanes);
    return step_for(least_lines_, chunk_);
  });
  if (share == Share::chunk) part_ = chunk_;
  if (share == Share::part) {
    const int64_t tiles = step_for(least_lines_, chunk_).grid().tiles;
    part_ = std::min(
        length, std::max<int64_t>(ceil_div(ceil_div(length, chunk_), ceil_div(kEnoughTiles, tiles)), 2) * chunk_);
  }
  return Verdict::takes();
}

Tensor LinesPlanner::scratch_entries() const {
  Lengths lengths = lengths_;
  lengths.back() = parts();
  Tensor entries = dense_scratch(program_, DType::f32, lengths, order_of_entries());
  entries.is_output = true;
  return entries;
}

void LinesPlanner::add(std::vector<Tensor> entries, const std::vector<Tensor>& channels) {
  const std::vector<std::size_t> order = order_of_entries();
  Lengths lines = lengths_;
  lines.back() = 1;
  for (Tensor& tensor : entries) {
    if (tensor.is_absent() || lengths_[lane_] == 1 || tensor.strides[lane_] == tensor.element_bytes()) continue;
    staging.replace(tensor, lines, order);
    tensor.strides.back() = 0;
  }
  std::vector<Tensor> all = tensors_;
  all.insert(all.end(), entries.begin(), entries.end());
  all.insert(all.end(), channels.begin(), channels.end());
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].is_absent()) continue;
    LineOperand& operand = tiling.operands[i] = {float_number(all[i].dtype), all[i].element_bytes(), {}};
    for (std::size_t place = 0; place + 1 < order.size(); ++place)
      operand.stride[order.size() - 2 - place] = all[i].strides[order[place]];
    operand.stride[order.size() - 1] = all[i].strides.back();
  }

  const int64_t along = lengths_[lane_];
  const int64_t unit = is_across_ ? kPitchLanes : 1;
  const int64_t wanted =
      cells_for_balance(program_, product_of(lengths_), kFloat) / std::min(part_, lengths_.back());
  Step step = *largest_that_fits(
      program_, std::clamp(wanted, least_lines_, std::min(along, kMostLines)), least_lines_, [&](int64_t most) {
        if (most > least_lines_ && most < along) most = std::max(round_down(most, unit), least_lines_);
        return step_for(std::min(round_up(ceil_div(along, ceil_div(along, most)), unit), most), chunk_);
      });
  for (const Tensor& tensor : all) step.addresses.push_back(tensor.address);
  program_.add(std::move(step));
  staging.finish();
}

void add_map(Program& program, const Tensor& to, const Tensor& from, const Lengths& lengths,
             const Activation& activation) {
  Axes axes;
  for (std::size_t axis = 0; axis < lengths.size(); ++axis)
    axes.push_back({lengths[axis], {to.strides[axis], from.strides[axis]}});
  axes = simplified(axes);
  const Axis line = axes.empty() ? Axis{} : axes.back();
  if (!axes.empty()) axes.pop_back();
  axes = with_line(axes, line);
  LinesNeeds needs = kMapNeeds;
  if (activation.kind != Activation::Kind::silu) needs.tiles = 1;
  LinesPlanner planner(
      program, Entry::map, key_of(activation), needs, lengths_of(axes),
      {{from.address, from.dtype, strides_of(axes, kIn)}, {to.address, to.dtype, strides_of(axes, kOut), true}});
  planner.tiling.slope = static_cast<float>(activation.slope);
  planner.cut(Share::chunk, 0, 0);
  planner.add();
}

}  // namespace tilewright::ascend
