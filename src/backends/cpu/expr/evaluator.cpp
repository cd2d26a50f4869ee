#include "backends/cpu/expr/evaluator.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/cpu/copy/programs.h"
#include "backends/cpu/dispatch.h"
#include "core/number_formats.h"

namespace tilewright::cpu {
namespace {

/// All of a run's buffers. The longest expression still gets two vectors in each.
constexpr int64_t kScratchBytes = 36 << 10;
/// A few buffers of this size fit the first cache. On Zen 5, half of it made short chains up to a third slower.
constexpr int64_t kBlockBytes = 4 << 10;
/// With Traffic::memory, the result's buffer holds two blocks. On Zen 5, five steps on one core then took 1.1 times
/// as long as a copy, and 1.4 times with half of this.
constexpr int64_t kStreamedBlockBytes = kBlockBytes / 2;
/// How far ahead operands are prefetched. On Zen 5, a quarter of this was a fifth slower.
constexpr int64_t kAheadBytes = 8 << 10;
/// Rows of fewer vectors are joined where they can be. On Zen 5 that saves a sixth with two, and nothing with
/// three.
constexpr int64_t kWideVectors = 3;
/// Fewer cells do not pay for the copies that joining makes of each repeated row.
constexpr int64_t kLeastJoinedCells = 4096;
/// The room for those copies, apart from aligning each.
constexpr int64_t kRepeatedBytes = 4 << 10;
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
void convert(const Conversion& conversion, const BlockIn& from, const BlockOut& to, BlockShape shape) {
  if (is_one_run(from, shape) && is_one_run(to, shape)) shape = {1, shape.rows * shape.columns};
  for (int64_t row = 0; row < shape.rows; ++row) {
    convert(conversion, from.data + row * from.row_stride, from.column_stride, to.data + row * to.row_stride,
            to.column_stride, shape.columns);
  }
}

void move(const BoxMover& mover, const BlockIn& from, const BlockOut& to, BlockShape shape) {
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
  /// An instruction may have its value both as an integer and as a float.
  std::array<BlockIn, ExprProgram::kFirstOperand + kMaxOperands + 2 * Expr::kMaxInstructions> views;
  std::array<BlockIn, kMaxOperands> transposed;  ///< The operands, if rows and columns have changed places.
  const BlockIn* operands;
  BlockOut result;
  int64_t buffer_bytes;
  Traffic traffic;

  // The scratch memory holds a spare buffer for elements of other types, then one for each view that is no
  // constant.
  std::byte* spare() { return scratch.data(); }
  std::byte* buffer(std::size_t index) { return scratch.data() + (index + 1) * buffer_bytes; }
};

/// Blocks of one shape, from a first cell on. They share their views' strides, so each costs little more than its
/// steps.
struct Evaluator::Blocks {
  int64_t row;
  int64_t column;
  BlockShape shape;
  int64_t count = 1;
  bool go_down = false;  ///< Whether each lies below the one before, and not beside it.
};

Evaluator::Evaluator(const Expr& expr, DType working_dtype, std::span<const DType> operands, DType result,
                     const Target& target)
    : program_(compile(expr, working_dtype, operands, result, target)),
      copy_(kernels_for<ExprKernels>(target).of_fused(Fused::copy, working_dtype)),
      size_(size_of(working_dtype)),
      lanes_(kernels_for<ExprKernels>(target).vector_bytes / size_),
      result_{
          size_of(result), conversion_between(program_.result_dtype, result, target), {size_of(result), target}},
      transfer_(kernels_for<ExprKernels>(target).transfer),
      stream_run_(kernels_for<CopyKernels>(target).stream_run) {
  const auto buffers = static_cast<int64_t>(2 + operands.size() + program_.buffers);
  block_ = round_down(std::min(kBlockBytes, kScratchBytes / buffers), kLineBytes) / size_;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const int64_t bytes = size_of(operands[i]);
    operands_.push_back(
        {bytes, conversion_between(operands[i], program_.operand_dtypes[i], target), {bytes, target}});
  }
  for (const ExprProgram::Step& step : program_.steps) {
    if (step.loop != nullptr) continue;
    casts_.push_back(
        {conversion_between(step.from, step.through, target), conversion_between(step.through, step.to, target)});
  }
}

void Evaluator::run(std::span<const BlockIn> operands, const BlockOut& result, BlockShape shape,
                    Traffic traffic) const {
  Frame frame;
  frame.buffer_bytes = block_ * size_;
  frame.traffic = traffic;
  frame.operands = operands.data();
  BlockIn* const constants = &frame.views[ExprProgram::kFirstOperand + operands.size()];
  for (std::size_t i = 0; i < program_.constants.size(); ++i)
    constants[i] = {reinterpret_cast<const std::byte*>(&program_.constants[i]), 0, 0};

  // Vectors run along the axis on which the result is dense, or else along the only one that there is.
  if (shape.rows > 1 &&
      (shape.columns == 1 || (result.row_stride == result_.element_bytes && shape.rows >= lanes_))) {
    std::swap(shape.rows, shape.columns);
    frame.result = {result.data, result.column_stride, result.row_stride};
    for (std::size_t i = 0; i < operands.size(); ++i)
      frame.transposed[i] = {operands[i].data, operands[i].column_stride, operands[i].row_stride};
    frame.operands = frame.transposed.data();
  } else {
    frame.result = result;
  }
  const auto joins = [&](const auto& view) { return is_one_run(view, shape); };
  if (joins(frame.result) && std::all_of(frame.operands, frame.operands + operands.size(), joins))
    shape = {1, shape.rows * shape.columns};
  if (const int64_t count = rows_to_join(frame, shape); count > 1) return run_joined_rows(frame, shape, count);
  run_shape(frame, shape);
}

void Evaluator::run_shape(Frame& frame, BlockShape shape) const {
  shape.columns < lanes_ ? run_short_rows(frame, shape) : run_rows(frame, shape);
}

/// Narrow rows can be joined into longer ones if each tensor is either one run or the same row throughout, as a
/// scale for each channel is in channels-last. Returns how many to join, or 1.
int64_t Evaluator::rows_to_join(const Frame& frame, BlockShape shape) const {
  if (shape.columns >= kWideVectors * lanes_ || shape.rows * shape.columns < kLeastJoinedCells ||
      !is_one_run(frame.result, shape))
    return 1;
  int64_t repeated_bytes = 0;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    if (is_one_run(frame.operands[i], shape)) continue;
    if (frame.operands[i].row_stride != 0) return 1;
    repeated_bytes += shape.columns * operands_[i].element_bytes;
  }
  if (repeated_bytes == 0) return 1;
  const int64_t most = std::min(kRepeatedBytes / repeated_bytes, block_ / 2 / shape.columns);
  // Whole cache lines keep the joined rows' vectors aligned alike.
  const int64_t unit = kLineBytes / std::gcd(kLineBytes, shape.columns * size_);
  return most >= unit ? round_down(most, unit) : std::max<int64_t>(most, 1);
}

void Evaluator::run_joined_rows(Frame& frame, BlockShape shape, int64_t count) const {
  alignas(kLineBytes) std::array<std::byte, kRepeatedBytes + kMaxOperands * kLineBytes> repeated;
  std::array<BlockIn, kMaxOperands> operands;
  const BlockShape joined{count, shape.columns};
  std::byte* next = repeated.data();
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    operands[i] = frame.operands[i];
    if (!is_one_run(operands[i], shape)) {
      const Port& port = operands_[i];
      move(port.mover, operands[i], dense(next, joined, port.element_bytes), joined);
      operands[i] = {next, 0, port.element_bytes};
      next += round_up(count * shape.columns * port.element_bytes, kLineBytes);
    }
    operands[i].row_stride *= count;
  }
  frame.operands = operands.data();
  frame.result.row_stride *= count;
  const int64_t whole = shape.rows / count;
  run_shape(frame, {whole, count * shape.columns});
  if (shape.rows % count == 0) return;
  for (std::size_t i = 0; i < operands_.size(); ++i) operands[i] = operands[i].from_cell(whole, 0);
  frame.result = frame.result.from_cell(whole, 0);
  run_shape(frame, {1, shape.rows % count * shape.columns});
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
        view = from;
        if (!is_readable(port, from.column_stride)) load(port, from, {1, count}, buffer, frame.spare(), view);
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
    place_buffers(frame, run);
    run_steps(frame, run, false, nullptr);
    store(to_read(dense(results, block, size_)), frame.result.from_cell(row, 0), block, false, frame.spare());
  }
}

/// Whether no step needs a buffer, so that a block may have any size.
bool Evaluator::is_unbuffered(const Frame& frame) const {
  if (program_.buffers > 0 || result_.conversion.count > 0 || frame.result.column_stride != size_) return false;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    if (!is_readable(operands_[i], frame.operands[i].column_stride)) return false;
  }
  return casts_.empty();
}

bool Evaluator::is_readable(const Port& port, int64_t column_stride) const {
  return port.conversion.count == 0 && (column_stride == size_ || column_stride == 0);
}

void Evaluator::run_rows(Frame& frame, BlockShape shape) const {
  int64_t block = frame.traffic == Traffic::memory ? std::min(block_, kStreamedBlockBytes / size_) : block_;
  if (is_unbuffered(frame)) block = kMaxBytes;
  if (shape.columns > std::min(block, block_)) {
    for (int64_t row = 0; row < shape.rows; ++row) run_long_row(frame, row, shape.columns, block);
  } else if (shape.rows * shape.columns <= block) {
    run_blocks(frame, {0, 0, shape});
  } else {
    const int64_t rows = block / shape.columns;
    const int64_t rest = shape.rows % rows;
    run_blocks(frame, {0, 0, {rows, shape.columns}, shape.rows / rows, true});
    if (rest > 0) run_blocks(frame, {shape.rows - rest, 0, {rest, shape.columns}});
  }
}

/// The row's start, up to a cache line of the result, is a block of its own, so that the others' stores are
/// aligned.
void Evaluator::run_long_row(Frame& frame, int64_t row, int64_t columns, int64_t block) const {
  const int64_t line = kLineBytes / result_.element_bytes;
  int64_t column = 0;
  const auto take = [&](int64_t length, int64_t count) {
    if (length == 0 || count == 0) return;
    run_blocks(frame, {row, column, {1, length}, count});
    column += length * count;
  };
  // No block, and so no remainder, may be shorter than a vector.
  const auto at_least_a_vector = [&](int64_t length) {
    return length > 0 && length < lanes_ ? length + line : length;
  };
  const bool aligns = frame.result.column_stride == result_.element_bytes && 4 * line <= block;
  if (aligns)
    take(at_least_a_vector(bytes_to_line_start(frame.result.from_cell(row, 0).data) / result_.element_bytes), 1);
  const int64_t tail =
      aligns && frame.traffic == Traffic::memory ? at_least_a_vector((columns - column) % line) : 0;
  const int64_t left = columns - tail - column;
  const int64_t rest = left % block;
  const int64_t borrowed = rest > 0 && rest < lanes_ ? lanes_ : 0;
  take(block, left / block - (borrowed > 0 ? 1 : 0));
  if (borrowed > 0) take(block - borrowed, 1);
  take(rest + borrowed, 1);
  take(tail, 1);
}

void Evaluator::run_blocks(Frame& frame, const Blocks& blocks) const {
  const BlockShape shape = blocks.shape;
  const auto step_of = [&](const auto& view) {
    return blocks.go_down ? shape.rows * view.row_stride : shape.columns * view.column_stride;
  };
  place_buffers(frame, shape);
  BlockIn* const views = &frame.views[ExprProgram::kFirstOperand];
  BlockOut to = frame.result.from_cell(blocks.row, blocks.column);
  const bool is_direct = result_.conversion.count == 0 && to.column_stride == size_;
  frame.views[ExprProgram::kResult] =
      to_read(is_direct ? to : dense(frame.buffer(ExprProgram::kResult), shape, size_));
  const bool from_memory = frame.traffic == Traffic::memory;
  const int64_t element_bytes = result_.element_bytes;
  const bool fills_lines = from_memory && to.column_stride == element_bytes && bytes_to_line_start(to.data) == 0 &&
                           shape.columns * element_bytes % kLineBytes == 0 &&
                           ((shape.rows == 1 && !blocks.go_down) || to.row_stride % kLineBytes == 0);

  std::array<BlockIn, kMaxOperands> from;
  std::array<int64_t, kMaxOperands> steps;
  Transfers transfers;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    views[i] = from[i] = frame.operands[i].from_cell(blocks.row, blocks.column);
    steps[i] = step_of(frame.operands[i]);
    if (from_memory && blocks.count > 1 && steps[i] == shape.rows * shape.columns * operands_[i].element_bytes)
      transfers.fetches[transfers.fetch_count++] = {reinterpret_cast<std::uintptr_t>(from[i].data) + kAheadBytes,
                                                    steps[i]};
  }
  // Stores retire in order, so a burst of streaming ones would hold up the next block's steps. The results wait in
  // two buffers by turns, or in the second once they are converted, and go out a few lines before each step.
  const bool defers = fills_lines && blocks.count > 1 && is_one_run(to, shape) && !program_.steps.empty() &&
                      2 * shape.rows * shape.columns <= block_;
  const int64_t elements = shape.rows * shape.columns;
  for (int64_t left = blocks.count;;) {
    std::byte* const waiting = frame.buffer(ExprProgram::kResult) + (is_direct ? left % 2 : 1) * elements * size_;
    if (defers && is_direct) frame.views[ExprProgram::kResult] = to_read(dense(waiting, shape, size_));
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (is_readable(operands_[i], from[i].column_stride)) {
        views[i].data = from[i].data;
      } else {
        load(operands_[i], from[i], shape, frame.buffer(ExprProgram::kFirstOperand + i), frame.spare(), views[i]);
      }
    }
    // An operand that only changes its type or its strides needs no step.
    const bool is_moved = !is_direct && program_.steps.empty() && frame.views[program_.copied].column_stride != 0;
    if (!is_moved) run_steps(frame, shape, fills_lines && is_direct && !defers, from_memory ? &transfers : nullptr);
    if (defers) {
      if (!is_direct)
        convert(result_.conversion, frame.buffer(ExprProgram::kResult), size_, waiting, element_bytes, elements);
      transfers.from = waiting;
      transfers.to = to.data;
      transfers.bytes = elements * element_bytes;
    } else if (!is_direct) {
      store(frame.views[is_moved ? program_.copied : ExprProgram::kResult], to, shape, from_memory, frame.spare());
    }
    if (--left == 0) break;
    for (std::size_t i = 0; i < operands_.size(); ++i) from[i].data += steps[i];
    for (std::size_t i = 0; i < transfers.fetch_count; ++i)
      transfers.fetches[i].start += transfers.fetches[i].bytes;
    to.data += step_of(to);
    if (is_direct) frame.views[ExprProgram::kResult].data = to.data;
  }
  if (defers) stream_run_(transfers.from, transfers.to, transfers.bytes, {});
}

void Evaluator::place_buffers(Frame& frame, BlockShape shape) const {
  const std::size_t first = ExprProgram::kFirstOperand + operands_.size();
  for (std::size_t i = 0; i < program_.buffers; ++i)
    frame.views[first + program_.constants.size() + i] = to_read(dense(frame.buffer(first + i), shape, size_));
}

void Evaluator::run_steps(Frame& frame, BlockShape shape, bool stream, Transfers* transfers) const {
  if (program_.steps.empty())
    return copy_(frame.views.data(), {{program_.copied}, ExprProgram::kResult}, shape, stream);
  const RoundTrip* trip = casts_.data();
  const int64_t lines =
      transfers != nullptr ? ceil_div(shape.rows * shape.columns * size_, steps() * kLineBytes) : 0;
  int64_t line = 0;
  for (const ExprProgram::Step& step : program_.steps) {
    if (transfers != nullptr) transfer_(*transfers, std::exchange(line, line + lines), lines);
    if (step.loop != nullptr) {
      step.loop(frame.views.data(), step.views, shape, stream && step.views.result == ExprProgram::kResult);
    } else {
      cast(frame, step.views, *trip++, shape);
    }
  }
}

void Evaluator::cast(Frame& frame, StepViews step, const RoundTrip& trip, BlockShape shape) const {
  const BlockIn to = frame.views[step.result];
  BlockIn from = frame.views[step.arguments[0]];
  if (from.column_stride == 0) {
    copy_(frame.views.data(), step, shape, false);
    from = to;
  }
  if (is_one_run(from, shape) && is_one_run(to, shape)) shape = {1, shape.rows * shape.columns};
  alignas(kLineBytes) ConversionBuffer between;
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t column = 0; column < shape.columns; column += kConvertedAtOnce) {
      auto* const values = const_cast<std::byte*>(to.from_cell(row, column).data);
      const int64_t count = std::min(kConvertedAtOnce, shape.columns - column);
      // Each call is a single batch, so the size of the elements in between does not matter.
      convert(trip.there, from.from_cell(row, column).data, size_, between.data(), 0, count);
      trip.back.count > 0 ? convert(trip.back, between.data(), 0, values, size_, count)
                          : void(std::memcpy(values, between.data(), count * size_));
    }
  }
}

/// Puts an operand's distinct elements in the buffer, and points a view that steps can read at them.
void Evaluator::load(const Port& port, const BlockIn& from, BlockShape shape, std::byte* buffer, std::byte* spare,
                     BlockIn& view) const {
  if (from.row_stride == 0) shape.rows = 1;
  if (from.column_stride == 0) shape.columns = 1;
  const BlockOut loaded = dense(buffer, shape, size_);
  if (port.conversion.count == 0) {
    move(port.mover, from, loaded, shape);
  } else if (from.column_stride == port.element_bytes) {
    convert(port.conversion, from, loaded, shape);
  } else {
    move(port.mover, from, dense(spare, shape, port.element_bytes), shape);
    convert(port.conversion, spare, port.element_bytes, buffer, size_, shape.rows * shape.columns);
  }
  view = {buffer, from.row_stride == 0 ? 0 : loaded.row_stride, from.column_stride == 0 ? 0 : size_};
}

void Evaluator::store(const BlockIn& from, const BlockOut& to, BlockShape shape, bool stream,
                      std::byte* spare) const {
  if (result_.conversion.count == 0) return move(result_.mover, from, to, shape);
  const bool has_rows = to.column_stride == result_.element_bytes;
  const bool is_run = has_rows && is_one_run(to, shape);
  if (is_run ? !stream : has_rows && shape.columns >= lanes_) return convert(result_.conversion, from, to, shape);
  const BlockOut converted = dense(spare, shape, result_.element_bytes);
  convert(result_.conversion, from, converted, shape);
  is_run ? stream_run_(spare, to.data, shape.rows * converted.row_stride, {})
         : move(result_.mover, to_read(converted), to, shape);
}

}  // namespace tilewright::cpu
