#include "backends/cpu/expr/evaluator.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/copy/programs.h"
#include "backends/cpu/dispatch.h"
#include "core/number_formats.h"

namespace tilewright::cpu {
namespace {

/// All of a run's buffers. The longest expression still gets two vectors in each.
constexpr int64_t kScratchBytes = 32 << 10;
constexpr int64_t kBlockBytes = 2 << 10;
/// Elements that pass through a conversion's steps together.
constexpr int64_t kConvertedAtOnce = 256;
using ConversionBuffer = std::array<std::byte, kConvertedAtOnce * sizeof(double)>;

Conversion conversion_between(DType from, DType to, const Target& target) {
  // The tables of an 8-bit float are built now, not in a run.
  for (const DType dtype : {from, to}) {
    if (is_narrow_float(dtype) && size_of(dtype) == 1) float8_tables(dtype);
  }
  return from == to ? Conversion{} : kernels_for<CastKernels>(target).find(from, to);
}

/// Adjacent elements, of `in_bytes` and `out_bytes`.
void convert(const Conversion& conversion, const std::byte* in, int64_t in_bytes, std::byte* out, int64_t out_bytes,
             int64_t count) {
  if (conversion.count == 1) return conversion.steps[0](in, out, count);
  alignas(kLineBytes) std::array<ConversionBuffer, 2> between;
  for (int64_t done = 0; done < count; done += kConvertedAtOnce) {
    const std::byte* from = in + done * in_bytes;
    for (std::size_t step = 0; step < conversion.count; ++step) {
      std::byte* const to = step + 1 < conversion.count ? between[step % 2].data() : out + done * out_bytes;
      conversion.steps[step](from, to, std::min(kConvertedAtOnce, count - done));
      from = to;
    }
  }
}

template <class Byte>
bool is_one_run(const BlockView<Byte>& view, BlockShape shape) {
  return shape.rows == 1 || view.row_stride == shape.columns * view.column_stride;
}

/// Rows of adjacent elements.
void convert(const Conversion& conversion, BlockIn from, BlockOut to, BlockShape shape) {
  if (is_one_run(from, shape) && is_one_run(to, shape)) shape = {1, shape.rows * shape.columns};
  for (int64_t row = 0; row < shape.rows; ++row) {
    convert(conversion, from.data + row * from.row_stride, from.column_stride, to.data + row * to.row_stride,
            to.column_stride, shape.columns);
  }
}

void move(const BoxMover& mover, BlockIn from, BlockOut to, BlockShape shape) {
  mover.move(BoxAxes()
                 .add(shape.rows, to.row_stride, from.row_stride)
                 .add(shape.columns, to.column_stride, from.column_stride),
             from.data, to.data);
}

BlockOut dense(std::byte* data, BlockShape shape, int64_t element_bytes) {
  return {data, shape.columns * element_bytes, element_bytes};
}

BlockIn to_read(BlockOut view) { return {view.data, view.row_stride, view.column_stride}; }

}  // namespace

/// What a run keeps on its stack.
struct Evaluator::Frame {
  alignas(kLineBytes) std::array<std::byte, kScratchBytes> scratch;
  std::array<BlockIn, ExprProgram::kFirstOperand + kMaxOperands + Expr::kMaxInstructions> views;
  std::array<BlockIn, kMaxOperands> operands;
  BlockOut result;
  int64_t buffer_bytes;
  bool stream;

  // The scratch memory holds a spare buffer for elements of other types, then one for each view that is no
  // constant.
  std::byte* spare() { return scratch.data(); }
  std::byte* buffer(std::size_t index) { return scratch.data() + (index + 1) * buffer_bytes; }
};

Evaluator::Evaluator(const Expr& expr, DType working_dtype, std::span<const DType> operands, DType result,
                     const Target& target)
    : program_(compile(expr, operands.size(), working_dtype, kernels_for<ExprKernels>(target))),
      copy_(kernels_for<ExprKernels>(target).of_fused(Fused::copy, working_dtype)),
      size_(size_of(working_dtype)),
      lanes_(kernels_for<ExprKernels>(target).vector_bytes / size_),
      result_{size_of(result), conversion_between(working_dtype, result, target), {size_of(result), target}},
      stream_run_(kernels_for<CopyKernels>(target).stream_run) {
  const auto buffers = static_cast<int64_t>(2 + operands.size() + program_.buffers);
  block_ = round_down(std::min(kBlockBytes, kScratchBytes / buffers), kLineBytes) / size_;
  for (const DType dtype : operands)
    operands_.push_back(
        {size_of(dtype), conversion_between(dtype, working_dtype, target), {size_of(dtype), target}});
  for (const ExprProgram::Step& step : program_.steps) {
    if (step.loop != nullptr) continue;
    casts_.push_back({conversion_between(working_dtype, step.cast_to, target),
                      conversion_between(step.cast_to, working_dtype, target)});
  }
  constants_.resize(program_.constants.size() * size_);
  for (std::size_t i = 0; i < program_.constants.size(); ++i) {
    const double wide = program_.constants[i];
    const auto narrow = static_cast<float>(wide);
    std::memcpy(&constants_[i * size_], working_dtype == DType::f64 ? static_cast<const void*>(&wide) : &narrow,
                size_);
  }
}

void Evaluator::run(std::span<const BlockIn> operands, BlockOut result, BlockShape shape, Traffic traffic) const {
  Frame frame;
  frame.buffer_bytes = block_ * size_;
  frame.stream = traffic == Traffic::memory;
  frame.result = result;
  std::ranges::copy(operands, frame.operands.begin());
  BlockIn* const constants = &frame.views[ExprProgram::kFirstOperand + operands.size()];
  for (std::size_t i = 0; i < program_.constants.size(); ++i) constants[i] = {&constants_[i * size_], 0, 0};

  // Vectors run along the axis on which the result is dense, or else along the only one that there is.
  if (shape.columns == 1 ||
      (shape.rows > 1 && result.row_stride == result_.element_bytes && shape.rows >= shape.columns)) {
    std::swap(shape.rows, shape.columns);
    std::swap(frame.result.row_stride, frame.result.column_stride);
    for (BlockIn& view : std::span(frame.operands).first(operands.size()))
      std::swap(view.row_stride, view.column_stride);
  }
  const auto joins = [&](const auto& view) { return is_one_run(view, shape); };
  if (joins(frame.result) && std::ranges::all_of(std::span(frame.operands).first(operands.size()), joins))
    shape = {1, shape.rows * shape.columns};
  shape.columns < lanes_ ? run_short_rows(frame, shape) : run_rows(frame, shape);
}

/// Rows of less than a vector are gathered, so that each block is one long row.
void Evaluator::run_short_rows(Frame& frame, BlockShape shape) const {
  const int64_t most_rows = block_ / std::max<int64_t>(shape.columns, 1);
  for (int64_t row = 0; row < shape.rows && shape.columns > 0; row += most_rows) {
    const BlockShape block{std::min(most_rows, shape.rows - row), shape.columns};
    const int64_t count = block.rows * block.columns;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Port& port = operands_[i];
      const BlockIn from = frame.operands[i].from_cell(row, 0);
      BlockIn& view = frame.views[ExprProgram::kFirstOperand + i];
      std::byte* const buffer = frame.buffer(ExprProgram::kFirstOperand + i);
      if (is_one_run(from, block) && count >= lanes_) {
        view = load(port, from, {1, count}, buffer, frame.spare());
        continue;
      }
      if (count < lanes_) std::memset(buffer, 0, kLineBytes);
      std::byte* const gathered = port.conversion.count == 0 ? buffer : frame.spare();
      move(port.mover, from, dense(gathered, block, port.element_bytes), block);
      if (port.conversion.count > 0) convert(port.conversion, gathered, port.element_bytes, buffer, size_, count);
      view = {buffer, 0, size_};
    }
    const BlockShape run{1, std::max(count, lanes_)};
    std::byte* const results = frame.buffer(ExprProgram::kResult);
    frame.views[ExprProgram::kResult] = to_read(dense(results, run, size_));
    run_steps(frame, run);
    store(to_read(dense(results, block, size_)), frame.result.from_cell(row, 0), block, frame.spare());
  }
}

void Evaluator::run_rows(Frame& frame, BlockShape shape) const {
  if (shape.columns > block_) {
    for (int64_t row = 0; row < shape.rows; ++row) run_long_row(frame, row, shape.columns);
    return;
  }
  const int64_t most_rows = shape.rows * shape.columns <= block_ ? shape.rows : block_ / shape.columns;
  for (int64_t row = 0; row < shape.rows; row += most_rows)
    run_block(frame, row, 0, {std::min(most_rows, shape.rows - row), shape.columns});
}

void Evaluator::run_long_row(Frame& frame, int64_t row, int64_t columns) const {
  // The first block ends on a line of the result, so that the others' stores are aligned.
  const int64_t beyond_line = -bytes_to_line_start(frame.result.from_cell(row, 0).data) & (kLineBytes - 1);
  int64_t count = std::max(block_ - beyond_line / result_.element_bytes, lanes_);
  for (int64_t column = 0; column < columns; column += count, count = block_) {
    const int64_t left = columns - column;
    // The last block must have a whole vector too.
    count = left <= count ? left : std::min(count, left - lanes_);
    run_block(frame, row, column, {1, count});
  }
}

void Evaluator::run_block(Frame& frame, int64_t row, int64_t column, BlockShape shape) const {
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    const std::size_t view = ExprProgram::kFirstOperand + i;
    frame.views[view] =
        load(operands_[i], frame.operands[i].from_cell(row, column), shape, frame.buffer(view), frame.spare());
  }
  const BlockOut to = frame.result.from_cell(row, column);
  const bool streams = frame.stream && to.column_stride == result_.element_bytes && is_one_run(to, shape);
  if (result_.conversion.count == 0 && to.column_stride == size_ && !streams) {
    frame.views[ExprProgram::kResult] = to_read(to);
    return run_steps(frame, shape);
  }
  BlockIn results = frame.views[ExprProgram::kResult] =
      to_read(dense(frame.buffer(ExprProgram::kResult), shape, size_));
  if (program_.steps.empty() && frame.views[program_.copied].column_stride != 0 && !streams) {
    results = frame.views[program_.copied];
  } else {
    run_steps(frame, shape);
  }
  if (!streams) return store(results, to, shape, frame.spare());
  if (result_.conversion.count > 0) {
    const BlockOut converted = dense(frame.spare(), shape, result_.element_bytes);
    convert(result_.conversion, results, converted, shape);
    results = to_read(converted);
  }
  stream_run_(results.data, to.data, shape.rows * shape.columns * result_.element_bytes, {});
}

void Evaluator::run_steps(Frame& frame, BlockShape shape) const {
  if (program_.steps.empty()) return copy_(frame.views.data(), {{program_.copied}, ExprProgram::kResult}, shape);
  const std::size_t first = ExprProgram::kFirstOperand + operands_.size();
  for (std::size_t i = 0; i < program_.buffers; ++i)
    frame.views[first + program_.constants.size() + i] = to_read(dense(frame.buffer(first + i), shape, size_));
  const RoundTrip* trip = casts_.data();
  for (const ExprProgram::Step& step : program_.steps)
    step.loop != nullptr ? step.loop(frame.views.data(), step.views, shape)
                         : cast(frame, step.views, *trip++, shape);
}

void Evaluator::cast(Frame& frame, StepViews step, const RoundTrip& trip, BlockShape shape) const {
  copy_(frame.views.data(), step, shape);
  if (trip.there.count == 0) return;
  const BlockIn view = frame.views[step.result];
  if (is_one_run(view, shape)) shape = {1, shape.rows * shape.columns};
  alignas(kLineBytes) ConversionBuffer narrow;
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t column = 0; column < shape.columns; column += kConvertedAtOnce) {
      auto* const values = const_cast<std::byte*>(view.from_cell(row, column).data);
      const int64_t count = std::min(kConvertedAtOnce, shape.columns - column);
      // Each call is a single batch, so the narrow elements' size does not matter.
      convert(trip.there, values, size_, narrow.data(), 0, count);
      convert(trip.back, narrow.data(), 0, values, size_, count);
    }
  }
}

/// A view that steps can read: the operand itself if possible, or else its distinct elements in the buffer.
BlockIn Evaluator::load(const Port& port, BlockIn from, BlockShape shape, std::byte* buffer,
                        std::byte* spare) const {
  const bool repeats_rows = from.row_stride == 0;
  const bool repeats_columns = from.column_stride == 0;
  const bool converts = port.conversion.count > 0;
  if (!converts && (from.column_stride == size_ || repeats_columns)) return from;
  if (repeats_rows) shape.rows = 1;
  if (repeats_columns) shape.columns = 1;
  if (from.column_stride != port.element_bytes) {
    const BlockOut gathered = dense(converts ? spare : buffer, shape, port.element_bytes);
    move(port.mover, from, gathered, shape);
    from = to_read(gathered);
  }
  if (converts) convert(port.conversion, from, dense(buffer, shape, size_), shape);
  return {buffer, repeats_rows ? 0 : shape.columns * size_, repeats_columns ? 0 : size_};
}

void Evaluator::store(BlockIn from, BlockOut to, BlockShape shape, std::byte* spare) const {
  if (result_.conversion.count > 0) {
    const bool is_direct =
        to.column_stride == result_.element_bytes && (shape.columns >= lanes_ || is_one_run(to, shape));
    if (is_direct) return convert(result_.conversion, from, to, shape);
    const BlockOut converted = dense(spare, shape, result_.element_bytes);
    convert(result_.conversion, from, converted, shape);
    from = to_read(converted);
  }
  move(result_.mover, from, to, shape);
}

}  // namespace tilewright::cpu
