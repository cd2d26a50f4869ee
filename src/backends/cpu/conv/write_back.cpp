#include "backends/cpu/conv/write_back.h"

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kWordBytes = 4;

DataStrides in_bytes(const DataStrides& strides, int64_t bytes) {
  const auto& [d, h, w] = strides.cell;
  return {strides.image * bytes, strides.group * bytes, strides.channel * bytes, {d * bytes, h * bytes, w * bytes}};
}

}  // namespace

WriteBack::WriteBack(const ConvProblem& problem, const SumsLayout& layout, const Extents& most,
                     const Target& target, Arena& arena)
    : layout_(layout),
      out_channels_(problem.out_channels),
      sum_bytes_(size_of(problem.sums())),
      quantized_(problem.is_quantized()),
      slope_(problem.activation.slope),
      bias_(problem.bias),
      widen_bias_(bias_ ? cast_between(bias_->dtype(), problem.sums(), target) : nullptr),
      bias_mover_(bias_ ? size_of(bias_->dtype()) : 1, target),
      word_mover_(kWordBytes, target) {
  int64_t widest = 0;
  for (const ConvProblem::Result& given : problem.results) {
    const DType dtype = given.format.dtype;
    Result result{given, size_of(dtype), nullptr, nullptr, {size_of(dtype), target}};
    if (problem.is_quantized()) {
      result.finish = kernels_for<QuantizeKernels>(target).finisher(dtype);
    } else if (dtype != problem.sums() || bias_ || problem.activation != Activation{}) {
      if (!is_float(dtype)) result.narrow = cast_between(DType::f32, dtype, target);
      result.finish =
          kernels_for<ConvKernels>(target).finisher(is_float(dtype) ? dtype : DType::f32, problem.activation.kind);
    }
    if (problem.is_quantized() || result.bytes != sum_bytes_) widest = std::max(widest, result.bytes);
    results_.push_back(std::move(result));
  }
  for (int64_t& list : lists_at_) list = arena.add(most.groups * most.channels * sum_bytes_);
  finished_at_ = arena.add(layout.elements * widest);
}

void WriteBack::gather(const Box& box, const BoxMover& mover, int64_t bytes, const void* list, int64_t step,
                       std::byte* to) const {
  const bool by_group = layout_.order == Lanes::groups;
  mover.move(BoxAxes()
                 .add(box.groups.count, (by_group ? 1 : box.channels.count) * bytes, out_channels_ * step)
                 .add(box.channels.count, (by_group ? box.groups.count : 1) * bytes, step),
             static_cast<const std::byte*>(list) + (box.groups.first * out_channels_ + box.channels.first) * step,
             to);
}

const std::byte* WriteBack::gather_bias(const Box& box, std::byte* scratch, const Launch& launch) const {
  if (!bias_) return nullptr;
  std::byte* const bias = scratch + lists_at_[0];
  std::byte* const stored = widen_bias_ != nullptr ? scratch + lists_at_[1] : bias;
  gather(box, bias_mover_, size_of(bias_->dtype()), launch.inputs.back().data(), bias_->step(), stored);
  if (widen_bias_ != nullptr) widen_bias_(stored, bias, box.groups.count * box.channels.count);
  return bias;
}

void WriteBack::finish(const Box& box, Finisher finisher, FinishedRows rows, const DataStrides& strides) const {
  const DataStrides from = in_bytes(layout_.strides, sum_bytes_);
  if (layout_.order == Lanes::positions) {
    // Whole planes. A tile with several groups has all their channels.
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

void WriteBack::scatter(const Box& box, const Result& result, const std::byte* buffer, std::byte* out) const {
  const DataStrides& to = result.given.strides;
  const DataStrides from = in_bytes(layout_.strides, result.bytes);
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
               layout_.phase_strides[i] * result.bytes);
    }
    axes.add(box.images.count, to.image, from.image)
        .add(box.groups.count, to.group, from.group)
        .add(box.channels.count, to.channel, from.channel);
    if (!axes.is_empty()) result.mover.move(axes, buffer + origin[kIn], out + origin[kOut]);
  });
}

void WriteBack::foresee(const Box& box, const Launch& launch, Lookahead& lookahead) const {
  for (std::size_t i = 0; i < results_.size(); ++i) lookahead.add(launch.output(i), results_[i].given.strides, box);
}

void WriteBack::write(const Box& box, std::byte* sums, std::byte* scratch, const Launch& launch) const {
  FinishedRows rows{.sums = sums, .bias = gather_bias(box, scratch, launch), .slope = slope_};
  for (std::size_t index = 0; index < results_.size(); ++index) {
    const Result& result = results_[index];
    const auto& [strides, format] = result.given;
    std::byte* out = launch.output(index) + box.offset(strides);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) out += box.cells[i].first * strides.cell[i];
    if (result.finish == nullptr) {
      scatter(box, result, sums, out);
      continue;
    }
    if (quantized_) {
      const int64_t step = format.scale.size() > 1 ? kWordBytes : 0;
      gather(box, word_mover_, kWordBytes, format.scale.data(), step, scratch + lists_at_[1]);
      gather(box, word_mover_, kWordBytes, format.zero_point.data(), step, scratch + lists_at_[2]);
      rows.scale = reinterpret_cast<const float*>(scratch + lists_at_[1]);
      rows.zero_point = reinterpret_cast<const std::int32_t*>(scratch + lists_at_[2]);
      rows.relu = format.relu;
    }
    const int64_t lane_stride = layout_.order == Lanes::groups ? strides.group : strides.channel;
    if (layout_.order != Lanes::positions && lane_stride == result.bytes && result.narrow == nullptr) {
      rows.out = out;
      finish(box, result.finish, rows, strides);
      continue;
    }
    const bool in_place = !quantized_ && (result.bytes == sum_bytes_ || result.narrow != nullptr);
    rows.out = in_place ? sums : scratch + finished_at_;
    finish(box, result.finish, rows, in_bytes(layout_.strides, in_place ? sum_bytes_ : result.bytes));
    if (result.narrow != nullptr) result.narrow(sums, scratch + finished_at_, layout_.elements);
    scatter(box, result, result.narrow != nullptr ? scratch + finished_at_ : rows.out, out);
  }
}

}  // namespace tilewright::cpu
