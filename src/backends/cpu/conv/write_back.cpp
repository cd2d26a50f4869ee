#include "backends/cpu/conv/write_back.h"

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

DataStrides in_bytes(const DataStrides& strides, int64_t bytes) {
  const auto& [d, h, w] = strides.cell;
  return {strides.image * bytes, strides.group * bytes, strides.channel * bytes, {d * bytes, h * bytes, w * bytes}};
}

/// The strides of a buffer that holds just that box, with either its channels or its positions adjacent.
DataStrides dense_strides(const Box& box, bool channels_inside, int64_t bytes) {
  DataStrides strides;
  const auto next = [&](int64_t length) { return std::exchange(bytes, bytes * length); };
  const auto add_channels = [&] {
    strides.channel = next(box.channels.count);
    strides.group = next(box.groups.count);
  };
  if (channels_inside) add_channels();
  for (std::size_t i = kSpatialAxes; i-- > 0;) strides.cell[i] = next(box.cells[i].count);
  if (!channels_inside) add_channels();
  strides.image = bytes;
  return strides;
}

}  // namespace

WriteBack::WriteBack(const ConvProblem& problem, const SumsLayout& layout, const Extents& most,
                     const Target& target, Arena& arena, ConvEpilogue::Registers registers)
    : layout_(layout),
      out_channels_(problem.out_channels),
      sum_bytes_(size_of(problem.sums())),
      bias_(problem.bias),
      sum_mover_(sum_bytes_, target) {
  int64_t widest = 0;
  for (const ConvProblem::Result& given : problem.results) {
    const DType dtype = given.format.dtype;
    const Finisher finisher =
        problem.is_quantized() ? kernels_for<QuantizeKernels>(target).finisher(dtype) : nullptr;
    results_.push_back({given, size_of(dtype), finisher, {size_of(dtype), target}});
    widest = std::max(widest, size_of(dtype));
  }
  if (problem.is_quantized()) {
    for (int64_t& list : lists_at_) list = arena.add(most.groups * most.channels * sum_bytes_);
    buffer_at_ = arena.add(layout.elements * widest);
  } else {
    epilogue_.emplace(problem, registers, target);
    buffer_at_ = arena.add(widest < sum_bytes_ ? layout.elements * sum_bytes_ : 0);
  }
}

int64_t WriteBack::offset_of(const Box& box, std::size_t result) const {
  const DataStrides& strides = results_[result].given.strides;
  return box.offset(strides) + dot({box.cells[0].first, box.cells[1].first, box.cells[2].first}, strides.cell);
}

void WriteBack::gather(const Box& box, const void* list, int64_t step, std::byte* to) const {
  const bool by_group = layout_.order == Lanes::groups;
  sum_mover_.move(
      BoxAxes()
          .add(box.groups.count, (by_group ? 1 : box.channels.count) * sum_bytes_, out_channels_ * step)
          .add(box.channels.count, (by_group ? box.groups.count : 1) * sum_bytes_, step),
      static_cast<const std::byte*>(list) + (box.groups.first * out_channels_ + box.channels.first) * step, to);
}

void WriteBack::quantize(const Box& box, Finisher finisher, FinishedRows rows, const DataStrides& strides) const {
  const DataStrides from = in_bytes(layout_.strides, sum_bytes_);
  if (layout_.order == Lanes::positions) {
    // The rows are whole planes. A tile with several groups has all their channels.
    rows.sum_pitch = from.channel;
    rows.out_pitch = strides.channel;
    rows.rows = box.groups.count * box.channels.count;
    rows.count = layout_.strides.channel;
    rows.channels_along_rows = false;
    rows.channels_per_row = 1;
    return finisher(rows);
  }
  BoxAxes axes;
  axes.add(box.images.count, strides.image, from.image);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) axes.add(box.cells[i].count, strides.cell[i], from.cell[i]);
  const Axis line = axes.take();
  const bool by_group = layout_.order == Lanes::groups;
  rows.sum_pitch = line.stride[kIn];
  rows.out_pitch = line.stride[kOut];
  rows.rows = line.length;
  rows.count = by_group ? box.groups.count : box.channels.count;
  for (int64_t channel = 0; channel < (by_group ? box.channels.count : 1); ++channel) {
    axes.for_each([&](const Offsets& at) {
      FinishedRows some = rows;
      some.sums += at[kIn] + channel * from.channel;
      some.out += at[kOut] + channel * strides.channel;
      some.first_channel = channel * rows.count;
      finisher(some);
    });
  }
}

void WriteBack::scatter(const Box& box, const BoxMover& mover, int64_t bytes, const std::byte* buffer,
                        std::byte* out, const DataStrides& to) const {
  const DataStrides from = in_bytes(layout_.strides, bytes);
  // Each axis has its whole periods, and then perhaps part of one.
  Spatial parts{};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) parts[i] = box.cells[i].count % layout_.period[i] == 0 ? 1 : 2;
  for_each_index(parts, [&](const Spatial& is_rest) {
    BoxAxes axes;
    Offsets origin{};
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      const int64_t period = layout_.period[i];
      const int64_t whole = box.cells[i].count / period;
      if (is_rest[i] != 0) origin = advanced(origin, {period * to.cell[i], from.cell[i]}, whole);
      axes.add(is_rest[i] != 0 ? 1 : whole, period * to.cell[i], from.cell[i])
          .add(is_rest[i] != 0 ? box.cells[i].count % period : period, to.cell[i],
               layout_.phase_strides[i] * bytes);
    }
    axes.add(box.images.count, to.image, from.image)
        .add(box.groups.count, to.group, from.group)
        .add(box.channels.count, to.channel, from.channel);
    if (!axes.is_empty()) mover.move(axes, buffer + origin[kIn], out + origin[kOut]);
  });
}

void WriteBack::foresee(const Box& box, const Launch& launch, Lookahead& lookahead) const {
  for (std::size_t i = 0; i < results_.size(); ++i) lookahead.add(launch.output(i), results_[i].given.strides, box);
  if (epilogue_) epilogue_->foresee(launch, box, lookahead);
}

void WriteBack::write(const Box& box, std::byte* sums, std::byte* scratch, const Launch& launch) const {
  epilogue_ ? write_floats(*epilogue_, box, sums, scratch, launch) : write_quantized(box, sums, scratch, launch);
}

void WriteBack::write_floats(const ConvEpilogue& epilogue, const Box& box, std::byte* sums, std::byte* scratch,
                             const Launch& launch) const {
  const Result& result = results_[0];
  const bool rounds = result.bytes < sum_bytes_;
  // The epilogue can read the sums where they are if they lie as the results do, with the channels innermost.
  const bool has_channel_lanes =
      layout_.order == Lanes::channels || (layout_.order == Lanes::groups && out_channels_ == 1);
  if (layout_.elements == 0 ||
      (has_channel_lanes && epilogue.has_channels_inside() && (rounds || epilogue.has_work())))
    return epilogue.run(launch, box, sums, in_bytes(layout_.strides, sum_bytes_));
  if (epilogue.suits_any_rows() && layout_.order != Lanes::groups) {
    // The whole buffer is finished as it lies, unused sums and all. A tile with several groups has all their
    // channels.
    const bool by_plane = layout_.order == Lanes::positions;
    const int64_t pitch = by_plane ? layout_.strides.channel : layout_.strides.cell.back();
    std::byte* const finished = rounds ? scratch + buffer_at_ : sums;
    epilogue.run_on_rows(launch, box.groups.first * out_channels_ + box.channels.first,
                         {sums, pitch * sum_bytes_, finished, pitch * result.bytes,
                          by_plane ? box.groups.count * box.channels.count : layout_.elements / pitch,
                          by_plane ? pitch : box.channels.count, by_plane});
    return scatter(box, result.mover, result.bytes, finished, launch.output(0) + offset_of(box),
                   result.given.strides);
  }
  // Otherwise the sums are first put in the results' order, in the result itself if it has their type.
  std::byte* const ordered = rounds ? scratch + buffer_at_ : launch.output(0) + offset_of(box);
  const DataStrides strides =
      rounds ? dense_strides(box, epilogue.has_channels_inside(), sum_bytes_) : result.given.strides;
  scatter(box, sum_mover_, sum_bytes_, sums, ordered, strides);
  epilogue.run(launch, box, ordered, strides);
}

void WriteBack::write_quantized(const Box& box, std::byte* sums, std::byte* scratch, const Launch& launch) const {
  FinishedRows rows{.sums = sums};
  if (bias_) {
    gather(box, launch.inputs.back().data(), bias_->step(), scratch + lists_at_[0]);
    rows.bias = scratch + lists_at_[0];
  }
  for (std::size_t index = 0; index < results_.size(); ++index) {
    const Result& result = results_[index];
    const auto& [strides, format] = result.given;
    std::byte* const out = launch.output(index) + offset_of(box, index);
    const int64_t step = format.scale.size() > 1 ? sum_bytes_ : 0;
    gather(box, format.scale.data(), step, scratch + lists_at_[1]);
    gather(box, format.zero_point.data(), step, scratch + lists_at_[2]);
    rows.scale = reinterpret_cast<const float*>(scratch + lists_at_[1]);
    rows.zero_point = reinterpret_cast<const std::int32_t*>(scratch + lists_at_[2]);
    rows.relu = format.relu;
    const int64_t lane_stride = layout_.order == Lanes::groups ? strides.group : strides.channel;
    const bool is_direct = layout_.order != Lanes::positions && lane_stride == result.bytes;
    rows.out = is_direct ? out : scratch + buffer_at_;
    quantize(box, result.quantize, rows, is_direct ? strides : in_bytes(layout_.strides, result.bytes));
    if (!is_direct) scatter(box, result.mover, result.bytes, rows.out, out, strides);
  }
}

}  // namespace tilewright::cpu
