#include "backends/cpu/conv/stager.h"

#include <cstring>
#include <numeric>

#include "ops/pad_maps.h"

namespace tilewright::cpu {
namespace {

std::array<int64_t, 6> origin_of(const Box& box) {
  const auto& [d, h, w] = box.cells;
  return {box.images.first, box.groups.first, box.channels.first, d.first, h.first, w.first};
}

}  // namespace

StagedAxis::StagedAxis(const PhasedAxis& axis, int64_t steps, Lanes order, bool innermost) {
  // Adjacent cells are copied in whole vectors, so it pays to copy some that are never read.
  constexpr double kWorthOfAdjacency = 2.5;
  const auto cells = [&](int64_t count, int64_t per_step, int64_t extra) {
    return static_cast<double>(count) * static_cast<double>((steps - 1) * per_step + 1 + extra);
  };
  if (axis.phases.empty()) return;
  slots_per_step = steps > 1 ? axis.in_step : 1;
  extra_slots = axis.reach;
  double least = cells(1, slots_per_step, extra_slots) / (innermost ? kWorthOfAdjacency : 1);
  if (axis.in_step == 1 && axis.spacing == 1 && axis.reach <= axis.most_taps) return;  // Nothing to leave out.
  if (order == Lanes::taps) return;
  if (order == Lanes::positions && slots_per_step > 1) least = std::numeric_limits<double>::infinity();
  const int64_t common = std::gcd(axis.in_step, axis.spacing);
  for (const int64_t candidate : {axis.in_step / common, axis.most_taps}) {
    const int64_t count = std::min(std::min(candidate, axis.most_taps) * std::ssize(axis.phases), axis.taps);
    const int64_t extra = (axis.most_taps - 1) / candidate * (axis.spacing / common);
    if (cells(count, 1, extra) >= least) continue;
    least = cells(count, 1, extra);
    period = candidate;
    strands = count;
    slots_per_step = 1;
    extra_slots = extra;
  }
}

StagedAxes staged_axes(const PhasedAxes& axes, const Spatial& steps, Lanes order) {
  const auto staged = [&](std::size_t i) { return StagedAxis(axes[i], steps[i], order, i == kSpatialAxes - 1); };
  return {staged(0), staged(1), staged(2)};
}

Stager::Stager(const DataStrides& source, PhasedAxes axes, const Extents& most, Lanes order, int64_t pitch,
               const Arithmetic& arithmetic, const Target& target, Arena& arena)
    : source_(source),
      axes_(std::move(axes)),
      staged_(staged_axes(axes_, most.cells, order)),
      arithmetic_(arithmetic),
      mover_(arithmetic.stored_bytes, target) {
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    if (staged_[i].period == 0) strand_starts_[i].push_back(axes_[i].least_offset);
    for (const Phase& phase : axes_[i].phases) {
      first_strands_[i].push_back(std::ssize(strand_starts_[i]));
      for (int64_t tap = 0; tap < std::min(staged_[i].period, phase.taps); ++tap)
        strand_starts_[i].push_back(phase.offset + tap * axes_[i].spacing);
    }
  }

  int64_t size = 1;
  const auto next = [&](int64_t length) { return std::exchange(size, memory_product(size, length)); };
  if (order == Lanes::channels || order == Lanes::taps) strides_.channel = next(pitch);
  if (order == Lanes::groups) {
    strides_.group = next(pitch);
    strides_.channel = next(most.channels);
  }
  for (std::size_t i = kSpatialAxes; i-- > 0;) strides_.cell[i] = next(staged_[i].slots(most.cells[i]));
  strides_.image = next(most.images);
  for (std::size_t i = kSpatialAxes; i-- > 0;) strand_strides_[i] = next(std::ssize(strand_starts_[i]));
  if (order == Lanes::positions) {
    size = spread_pitch(round_up(size, arithmetic.lanes) * arithmetic.word_bytes) / arithmetic.word_bytes;
    strides_.channel = next(most.channels);
    strides_.group = next(most.groups);
  }
  // A plane's last vector may read beyond it.
  elements_ = size + (order == Lanes::positions ? arithmetic.lanes : 0);
  stored_at_ = arena.add(elements_ * arithmetic.stored_bytes);
  converted_at_ = arithmetic.x ? arena.add(elements_ * arithmetic.element_bytes()) : stored_at_;
}

Stager::Stager(const DataStrides& source, PhasedAxes axes, const Arithmetic& arithmetic, const Target& target)
    : source_(source),
      axes_(std::move(axes)),
      staged_{StagedAxis(axes_[0]), StagedAxis(axes_[1]), StagedAxis(axes_[2])},
      in_place_(true),
      arithmetic_(arithmetic),
      mover_(arithmetic.stored_bytes, target) {
  const int64_t bytes = arithmetic.stored_bytes;
  strides_ = {source.image / bytes, source.group / bytes, 1};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    strides_.cell[i] = source.cell[i] / bytes;
    strand_starts_[i] = {0};
  }
}

void Stager::fuse(const ConvProblem& problem, Lanes order, const Target& target) {
  if (problem.prologue) prologue_.emplace(problem, order, target);
  pads_ = problem.pads;
}

DataStrides Stager::strides() const {
  const int64_t bytes = arithmetic_.element_bytes();
  DataStrides strides{strides_.image * bytes, strides_.group * bytes, strides_.channel * bytes};
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    strides.cell[i] = strides_.cell[i] * staged_[i].slots_per_step * bytes;
  return strides;
}

int64_t Stager::offset(const Phases& phases, const Spatial& tap) const {
  int64_t elements = 0;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const int64_t period = staged_[i].period;
    const int64_t strand =
        period == 0 ? 0 : first_strands_[i][phases[i] - axes_[i].phases.data()] + tap[i] % period;
    const int64_t slot =
        (phases[i]->offset + tap[i] * axes_[i].spacing - strand_starts_[i][strand]) / source_step(i);
    elements += strand * strand_strides_[i] + slot * strides_.cell[i];
  }
  return elements * arithmetic_.element_bytes();
}

Range Stager::inside(std::size_t axis, int64_t strand, Range steps) const {
  const int64_t start = strand_starts_[axis][strand] + steps.first * axes_[axis].in_step;
  const int64_t first = std::max<int64_t>(ceil_div(-start, source_step(axis)), 0);
  const int64_t end = ceil_div(axes_[axis].in_length - start, source_step(axis));
  return {first, std::min(end, staged_[axis].slots(steps.count)) - first};
}

int64_t Stager::strands_alike(int64_t first, Range steps) const {
  constexpr std::size_t kLast = kSpatialAxes - 1;
  const std::vector<int64_t>& starts = strand_starts_[kLast];
  // A transposition in registers needs four strands. Fewer are faster one by one, with the kernel for stride 2.
  constexpr int64_t kLeast = 4;
  if (std::ssize(starts) - first < kLeast || pads_) return 1;
  const Range slots = inside(kLast, first, steps);
  int64_t end = first + 1;
  while (end < std::ssize(starts) && starts[end] == starts[end - 1] + 1 && inside(kLast, end, steps) == slots)
    ++end;
  return end - first < kLeast ? 1 : end - first;
}

template <class Visit>
void Stager::for_each_run(std::size_t axis, int64_t strand, Range steps, Visit visit) const {
  const Range slots = inside(axis, strand, steps);
  const int64_t start = strand_starts_[axis][strand] + steps.first * axes_[axis].in_step;
  const int64_t step = source_step(axis);
  for (int64_t slot = slots.first; slot < slots.end();) {
    SlotRun run{{slot, slots.end() - slot}, start + slot * step, step};
    if (pads_) {
      const PadRun cells = run_from(pads_->mode, pads_->axes[axis], run.first_cell);
      run = {{slot, std::min(run.slots.count, ceil_div(cells.count, step))}, cells.cell, cells.step * step};
    }
    visit(run);
    slot = run.slots.end();
  }
}

void Stager::move_strands(const Launch& launch, const std::byte* tensor, const Box& steps, const Spatial& strand,
                          int64_t count, std::byte* buffer) const {
  buffer += dot(strand, strand_strides_) * arithmetic_.stored_bytes;
  for_each_run(0, strand[0], steps.cells[0], [&](const SlotRun& d) {
    for_each_run(1, strand[1], steps.cells[1], [&](const SlotRun& h) {
      for_each_run(2, strand[2], steps.cells[2],
                   [&](const SlotRun& w) { move_runs(launch, tensor, steps, {d, h, w}, count, buffer); });
    });
  });
}

void Stager::move_runs(const Launch& launch, const std::byte* tensor, const Box& steps, const SlotRuns& runs,
                       int64_t strands, std::byte* buffer) const {
  const int64_t bytes = arithmetic_.stored_bytes;
  const DataStrides staged{strides_.image * bytes, strides_.group * bytes, strides_.channel * bytes};
  BoxAxes axes;
  BoxAxes in_buffer;
  const auto add_cells = [&](int64_t count, int64_t buffer_stride, int64_t source_stride) {
    axes.add(count, buffer_stride * bytes, source_stride);
    if (prologue_) in_buffer.add(count, buffer_stride * bytes, buffer_stride * bytes);
  };
  add_cells(strands, strand_strides_.back(), source_.cell.back());
  tensor += steps.offset(source_);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const auto& [slots, first_cell, cell_step] = runs[i];
    tensor += first_cell * source_.cell[i];
    buffer += slots.first * strides_.cell[i] * bytes;
    if (slots.count > 1) add_cells(slots.count, strides_.cell[i], source_.cell[i] * cell_step);
  }
  if (prologue_ && prologue_->should_read_x(steps, axes, source_))
    return prologue_->run(launch, steps, axes, tensor, source_, buffer, staged);
  axes.add(steps.images.count, staged.image, source_.image)
      .add(steps.groups.count, staged.group, source_.group)
      .add(steps.channels.count, staged.channel, source_.channel);
  mover_.move(axes, tensor, buffer);
  if (prologue_) prologue_->run(launch, steps, in_buffer, buffer, staged, buffer, staged);
}

void Stager::foresee(const std::byte* tensor, const Box& steps, const Memo& memo, Lookahead& lookahead) const {
  if (memo.origin == origin_of(steps)) return;
  Box cells = steps;
  DataStrides strides = source_;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const PhasedAxis& axis = axes_[i];
    const PadAxis own = pads_ ? pads_->axes[i] : PadAxis{axis.in_length};
    const int64_t first = axis.least_offset + steps.cells[i].first * axis.in_step - own.before;
    const int64_t count = (steps.cells[i].count - 1) * axis.in_step + axis.reach + 1;
    const int64_t inside = std::clamp<int64_t>(first, 0, own.length);
    cells.cells[i] = {inside, std::clamp(first + count, inside, own.length) - inside};
    if (axis.reach == 0 && count > 1 && cells.cells[i].count == count) {
      // A single tap reads only the cells at its steps.
      tensor += first * source_.cell[i];
      cells.cells[i] = {0, steps.cells[i].count};
      strides.cell[i] *= axis.in_step;
    } else if (count > 2 * (in_place_ ? axis.taps * steps.cells[i].count
                                      : staged_[i].strands * staged_[i].slots(steps.cells[i].count))) {
      return;  // Most of these cells are never read.
    }
  }
  lookahead.add(tensor, strides, cells);
}

const std::byte* Stager::stage(const Launch& launch, std::size_t input, const Box& steps, std::byte* scratch,
                               Memo& memo) const {
  const std::byte* const tensor = launch.input(input);
  const std::array origin = origin_of(steps);
  const bool is_staged = std::exchange(memo.origin, origin) == origin;
  if (in_place_) {
    const auto& [d, h, w] = steps.cells;
    return tensor + steps.offset(source_) + dot({d.first, h.first, w.first}, strides().cell);
  }
  if (is_staged) return scratch + converted_at_;

  // If this tile overhangs the tensor as the last one did, the buffer's padding is still in place.
  bool overhangs = memo.padding[0].count < 0;
  std::array<Range, kSpatialAxes> padding{};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    padding[i] = {-1, steps.cells[i].count};
    for (int64_t strand = 0; strand < std::ssize(strand_starts_[i]); ++strand) {
      if (inside(i, strand, steps.cells[i]).count == staged_[i].slots(steps.cells[i].count)) continue;
      padding[i] = steps.cells[i];
      overhangs = true;
    }
  }
  std::byte* const stored = scratch + stored_at_;
  if (std::exchange(memo.padding, padding) != padding && overhangs)
    std::memset(stored, static_cast<int>(arithmetic_.x_padding), elements_ * arithmetic_.stored_bytes);

  for (int64_t w = 0, count = 0; w < std::ssize(strand_starts_[2]); w += count) {
    count = strands_alike(w, steps.cells[2]);
    for_each_index({std::ssize(strand_starts_[0]), std::ssize(strand_starts_[1]), 1}, [&](const Spatial& strand) {
      move_strands(launch, tensor, steps, {strand[0], strand[1], w}, count, stored);
    });
  }
  if (arithmetic_.x) arithmetic_.x(stored, scratch + converted_at_, elements_);
  return scratch + converted_at_;
}

}  // namespace tilewright::cpu
