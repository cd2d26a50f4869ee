#include "backends/cpu/conv/epilogue.h"

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

bool has_adjacent_positions(const ConvProblem& problem) {
  const ConvProblem::Result& result = problem.results[0];
  for (std::size_t i = kSpatialAxes; i-- > 0;) {
    if (problem.out_length(i) > 1) return result.strides.cell[i] == size_of(result.format.dtype);
  }
  return problem.groups * problem.out_channels == 1;
}

bool lies_as_the_result(const TensorDesc& operand, const ConvProblem& problem) {
  const DataStrides& result = problem.results[0].strides;
  const Dims wanted{result.image, result.channel, result.cell[0], result.cell[1], result.cell[2]};
  const Dims strides = byte_strides(operand);
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (operand.shape[axis] > 1 && strides[axis] != wanted[axis]) return false;
  }
  return operand.dtype == problem.epilogue.dtype;
}

/// The bias is the input just before the epilogue's operands, so it can be one of them, whatever its type and step.
CheckedEpilogue with_bias_as_operand(CheckedEpilogue epilogue, const Strided& bias) {
  std::vector<Expr> replacements{Expr() + Expr::operand(1)};
  for (std::size_t i = 0; i < epilogue.operands.size(); ++i) replacements.push_back(Expr::operand(i + 2));
  epilogue.expr = epilogue.expr.substitute(replacements);
  const Dims strides{0, bias.step() / size_of(bias.dtype()), 0, 0, 0};
  epilogue.operands.insert(epilogue.operands.begin(), TensorDesc(bias.dtype(), epilogue.shape, strides));
  return epilogue;
}

}  // namespace

ConvEpilogue::ConvEpilogue(const ConvProblem& problem, Registers registers, const Target& target)
    : lengths_{problem.out_length(0), problem.out_length(1), problem.out_length(2)},
      out_channels_(problem.out_channels),
      result_(problem.results[0].strides),
      sum_bytes_(size_of(problem.sums())),
      channels_inside_(!has_adjacent_positions(problem)),
      operands_(std::ssize(problem.epilogue.operands)),
      result_bytes_(size_of(problem.epilogue.dtype)) {
  const Dims channel_axis{1};
  const Dims position_axes{0, 2, 3, 4};
  const TileLayout layout =
      channels_inside_ ? TileLayout{position_axes, channel_axis} : TileLayout{channel_axis, position_axes};
  for (int64_t i = 0; i < operands_; ++i) {
    if (lies_as_the_result(problem.epilogue.operands[i], problem)) operands_like_result_.push_back(i);
  }
  CheckedEpilogue rest = problem.epilogue;
  const std::optional<Strided>& bias = problem.bias;
  if (rest.is_identity()) {
    simple_.emplace();
  } else if (operands_ == 0 || (operands_ == 1 && !operands_like_result_.empty())) {
    simple_ = TileEpilogue(rest, layout, target).simple();
  }
  const bool is_dense_bias = bias && (bias->step() == size_of(bias->dtype()) || bias->run(0) == 1);
  bias_in_registers_ = registers != Registers::unused && is_dense_bias && bias->dtype() == problem.sums();
  simple_in_registers_ = simple_ && registers != Registers::unused && (!bias || bias_in_registers_) &&
                         (!simple_->adds_residual || registers == Registers::into_result);
  if (simple_in_registers_) {
    rest.expr = Expr();
    rest.operands.clear();
  }
  if (bias && !bias_in_registers_) {
    rest = with_bias_as_operand(std::move(rest), *bias);
    bias_bytes_ = size_of(bias->dtype());
  }
  has_work_ = !rest.is_identity();
  if (!has_work_ && rest.dtype == problem.sums()) return;
  rest_.emplace(rest, layout, target);
  const bool reads_bias =
      bias_bytes_ == 0 || (is_dense_bias && (bias->dtype() == problem.sums() || bias->dtype() == rest.dtype));
  if (simple_ && reads_bias && is_float(rest.dtype)) finish_ = kernels_for<ConvKernels>(target).finish(rest.dtype);
}

MicroEpilogue ConvEpilogue::in_registers(const Launch& launch, int64_t channel, int64_t offset) const {
  MicroEpilogue epilogue;
  if (simple_in_registers_) {
    epilogue.activation = *simple_;
    if (simple_->adds_residual) epilogue.residual = launch.input(launch.inputs.size() - 1) + offset;
  }
  if (bias_in_registers_)
    epilogue.column_bias = launch.input(launch.inputs.size() - 1 - operands_) + channel * sum_bytes_;
  return epilogue;
}

void ConvEpilogue::run(const Launch& launch, const Box& box, const std::byte* sums,
                       const DataStrides& strides) const {
  if (!rest_) return;
  // A call takes a range of channels and a range of positions, so the box's inner axes are joined where they can
  // be.
  const bool joins_groups = box.channels.count == out_channels_ &&
                            (out_channels_ == 1 || strides.group == strides.channel * out_channels_);
  const int64_t channels = box.channels.count * (joins_groups ? box.groups.count : 1);
  const int64_t channel_stride = out_channels_ == 1 ? strides.group : strides.channel;

  struct PositionAxis {
    Range range;
    int64_t length;
    int64_t from;
    int64_t to;
  };
  std::array<PositionAxis, kSpatialAxes + 1> axes{{{box.images, 0, strides.image, result_.image}}};
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    axes[i + 1] = {box.cells[i], lengths_[i], strides.cell[i], result_.cell[i]};
  PositionAxis line{{0, 1}, 1, sum_bytes_, 0};
  for (std::size_t i = axes.size(); i-- > 0 && line.range.count == line.length;) {
    PositionAxis& axis = axes[i];
    if (axis.range.count > 1 && line.length > 1 &&
        (axis.from != line.length * line.from || axis.to != line.length * line.to))
      break;
    if (line.length == 1) line = {line.range, 1, axis.from, axis.to};
    line.range.count *= std::exchange(axis.range.count, 1);
    line.length *= axis.length;
  }

  std::byte* const out = launch.output(0);
  for (int64_t group = 0; group < (joins_groups ? 1 : box.groups.count); ++group) {
    const Range channel_range{(box.groups.first + group) * out_channels_ + box.channels.first, channels};
    for (int64_t image = 0; image < axes[0].range.count; ++image) {
      for_each_index({axes[1].range.count, axes[2].range.count, axes[3].range.count}, [&](const Spatial& at) {
        const Spatial cell{box.cells[0].first + at[0], box.cells[1].first + at[1], box.cells[2].first + at[2]};
        int64_t position = box.images.first + image;
        std::byte* const to =
            out + position * result_.image + channel_range.first * result_.channel + dot(cell, result_.cell);
        const std::byte* const from = sums + image * strides.image + group * strides.group + dot(at, strides.cell);
        for (std::size_t i = 0; i < kSpatialAxes; ++i) position = position * lengths_[i] + cell[i];
        const Range positions{position, line.range.count};
        if (channels_inside_) {
          run_block(launch, channel_range, positions, {from, line.from, channel_stride},
                    {to, line.to, result_.channel});
        } else {
          run_block(launch, channel_range, positions, {from, channel_stride, line.from},
                    {to, result_.channel, line.to});
        }
      });
    }
  }
}

void ConvEpilogue::run_on_planes(const Launch& launch, int64_t image, Range channels, Range cells) const {
  if (!rest_) return;
  std::byte* const out =
      launch.output(0) + image * result_.image + channels.first * result_.channel + cells.first * sum_bytes_;
  const Range positions{image * lengths_[0] * lengths_[1] * lengths_[2] + cells.first, cells.count};
  run_block(launch, channels, positions, {out, result_.channel, sum_bytes_}, {out, result_.channel, sum_bytes_});
}

void ConvEpilogue::run_block(const Launch& launch, Range channels, Range positions, BlockIn from,
                             BlockOut to) const {
  const TilePlace place = channels_inside_ ? TilePlace{0, positions, channels} : TilePlace{0, channels, positions};
  if (finish_ == nullptr || from.column_stride != sum_bytes_ || to.column_stride != result_bytes_)
    return rest_->run(launch, place, from, to);
  SimpleRows rows{from.data,        from.row_stride,     to.data,          to.row_stride,
                  place.rows.count, place.columns.count, !channels_inside_};
  if (!simple_in_registers_ && simple_->adds_residual)
    rows.residual = launch.input(launch.inputs.size() - 1) + (to.data - launch.output(0));
  run_on_rows(launch, channels.first, rows);
}

void ConvEpilogue::run_on_rows(const Launch& launch, int64_t channel, SimpleRows rows) const {
  if (bias_bytes_ > 0) rows.bias = launch.input(launch.inputs.size() - 1 - operands_) + channel * bias_bytes_;
  rows.bias_is_narrow = bias_bytes_ < sum_bytes_;
  if (!simple_in_registers_) rows.function = *simple_;
  finish_(rows);
}

void ConvEpilogue::foresee(const Launch& launch, const Box& box, Lookahead& lookahead) const {
  for (const int64_t operand : operands_like_result_)
    lookahead.add(launch.input(launch.inputs.size() - operands_ + operand), result_, box);
}

}  // namespace tilewright::cpu
