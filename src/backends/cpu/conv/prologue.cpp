#include "backends/cpu/conv/prologue.h"

#include "ops/expr_types.h"

namespace tilewright::cpu {
namespace {

Evaluator evaluator_of(const CheckedEpilogue& prologue, const Target& target) {
  std::vector<DType> dtypes{prologue.dtype};
  for (const TensorDesc& operand : prologue.operands) dtypes.push_back(operand.dtype);
  return {prologue.expr, ExprTypes(prologue.expr, dtypes).working_dtype(prologue.dtype), dtypes, prologue.dtype,
          target};
}

}  // namespace

ConvPrologue::ConvPrologue(const ConvProblem& problem, Lanes order, const Target& target)
    : element_bytes_(size_of(problem.dtype)),
      later_inputs_(problem.inputs_after_prologue()),
      groups_are_columns_(order == Lanes::groups),
      evaluator_(evaluator_of(*problem.prologue, target)) {
  for (const TensorDesc& operand : problem.prologue->operands) {
    const Dims strides = byte_strides(operand);
    operands_.push_back({strides[0], strides[1] * problem.in_channels, strides[1]});
  }
}

bool ConvPrologue::should_read_x(const Box& box, BoxAxes cells, const DataStrides& x) const {
  // The evaluator takes one line at a time, whereas a copy overlaps the cache misses of many. On Zen 5, reading
  // lines of 2 KiB from memory took twice as long as copying them. On lines of 16 KiB, SiLU hid most of the wait.
  constexpr int64_t kLongLineBytes = 8 << 10;
  const int64_t columns = (groups_are_columns_ ? box.groups : box.channels).count;
  return (groups_are_columns_ ? x.group : x.channel) == element_bytes_ &&
         cells.take().length * columns * element_bytes_ >= kLongLineBytes;
}

void ConvPrologue::run(const Launch& launch, const Box& box, BoxAxes cells, const std::byte* from,
                       const DataStrides& from_strides, std::byte* to, const DataStrides& to_strides) const {
  const Axis line = cells.take();
  const auto column = groups_are_columns_ ? &DataStrides::group : &DataStrides::channel;
  const auto other = groups_are_columns_ ? &DataStrides::channel : &DataStrides::group;
  const BlockShape shape{line.length, (groups_are_columns_ ? box.groups : box.channels).count};
  if (shape.columns == 0) return;
  const int64_t others = (groups_are_columns_ ? box.channels : box.groups).count;
  const std::size_t first_operand = launch.inputs.size() - later_inputs_ - operands_.size();
  std::array<BlockIn, Evaluator::kMaxOperands> views;
  for_each_index({1, box.images.count, others}, [&](const Spatial& at) {
    const auto offset = [&](const DataStrides& strides) { return at[1] * strides.image + at[2] * strides.*other; };
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const DataStrides& strides = operands_[i];
      views[1 + i] = {launch.input(first_operand + i) + box.offset(strides) + offset(strides), 0, strides.*column};
    }
    cells.for_each([&](const Offsets& cell) {
      views[0] = {from + offset(from_strides) + cell[kIn], line.stride[kIn], from_strides.*column};
      evaluator_.run({views.data(), 1 + operands_.size()},
                     {to + offset(to_strides) + cell[kOut], line.stride[kOut], to_strides.*column}, shape);
    });
  });
}

}  // namespace tilewright::cpu
