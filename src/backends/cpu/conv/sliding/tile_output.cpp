#include "backends/cpu/conv/sliding/tile_output.h"

#include "backends/cpu/conv/arithmetic.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kSumBytes = sizeof(float);

/// The kernels add a bias of any type, once a tile's part of it has been widened.
ConvEpilogue epilogue_after_bias(ConvProblem problem, bool is_applied, bool adds_residual, const Target& target) {
  using Registers = ConvEpilogue::Registers;
  problem.bias.reset();
  if (is_applied) problem.epilogue.expr = Expr();
  return {problem, problem.dtype == DType::f32 && adds_residual ? Registers::into_result : Registers::into_buffer,
          target};
}

}  // namespace

TileOutput::TileOutput(const ConvProblem& problem, const Extents& most, Abilities kernel, const Target& target,
                       Arena& arena)
    : applies_silu_(kernel.applies_silu && problem.epilogue.operands.empty() &&
                    problem.epilogue.expr == Expr().silu()),
      epilogue_(epilogue_after_bias(problem, applies_silu_, kernel.adds_residual, target)),
      element_bytes_(size_of(problem.dtype)),
      is_buffered_(epilogue_.has_work() && problem.dtype != DType::f32),
      strides_(problem.results[0].strides),
      out_channels_(problem.out_channels),
      operands_(problem.epilogue.operands.size()),
      bias_(problem.bias),
      bias_mover_(bias_ ? size_of(bias_->dtype()) : 1, target),
      widen_bias_(bias_ ? cast_between(bias_->dtype(), DType::f32, target) : nullptr) {
  for (int64_t& at : bias_at_) at = arena.add(bias_ ? most.groups * most.channels * kSumBytes : 0);
  if (!is_buffered_) return;
  // The buffer has the same innermost axis as the result.
  const bool channels_inside = (most.channels > 1 ? strides_.channel : strides_.group) == element_bytes_;
  int64_t bytes = element_bytes_ = kSumBytes;
  const auto next = [&](int64_t length) { return std::exchange(bytes, memory_product(bytes, length)); };
  const auto lay_out_channels = [&] {
    strides_.channel = next(most.channels);
    strides_.group = next(most.groups);
  };
  if (channels_inside) lay_out_channels();
  for (std::size_t i = kSpatialAxes; i-- > 0;) strides_.cell[i] = next(most.cells[i]);
  if (!channels_inside) lay_out_channels();
  strides_.image = next(most.images);
  buffer_at_ = arena.add(bytes);
}

Destination TileOutput::begin(const Box& tile, std::byte* scratch, const Launch& launch) const {
  const Range channels{tile.groups.first * out_channels_, tile.groups.count * out_channels_};
  const int64_t offset =
      tile.offset(strides_) + dot({tile.cells[0].first, tile.cells[1].first, tile.cells[2].first}, strides_.cell);
  Destination to{is_buffered_ ? scratch + buffer_at_ : launch.output(0) + offset, element_bytes_,
                 epilogue_.in_registers(launch, channels.first, offset), applies_silu_};
  if (bias_) to.epilogue.column_bias = bias_of(channels, scratch, launch);
  return to;
}

const std::byte* TileOutput::bias_of(Range channels, std::byte* scratch, const Launch& launch) const {
  const int64_t bytes = size_of(bias_->dtype());
  const std::byte* bias = launch.input(launch.inputs.size() - 1 - operands_) + channels.first * bias_->step();
  if (bias_->step() != bytes) {
    bias_mover_.move(BoxAxes().add(channels.count, bytes, bias_->step()), bias, scratch + bias_at_[0]);
    bias = scratch + bias_at_[0];
  }
  if (widen_bias_ == nullptr) return bias;
  widen_bias_(bias, scratch + bias_at_[1], channels.count);
  return scratch + bias_at_[1];
}

}  // namespace tilewright::cpu
