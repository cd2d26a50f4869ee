#include "ops/quantize.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

namespace tilewright {
namespace {

std::string hexadecimal(std::uint64_t word) {
  std::array<char, 16> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), word, 16).ptr);
}

}  // namespace

Output Output::from_scale_words(DType dtype, std::span<const std::uint64_t> words, bool relu) {
  constexpr std::string_view kOp = "from_scale_words";
  constexpr std::uint64_t kReserved = 0xFFFF801F00000000;
  if (words.empty()) fail(kOp, "words is empty, but must have one entry, or one per channel");
  Output output{dtype, {}, {}, relu};
  for (const std::uint64_t word : words) {
    const auto scale = std::bit_cast<float>(static_cast<std::uint32_t>(word) & 0xFFFFE000U);
    if ((word & kReserved) != 0) {
      fail(kOp, "words[", output.scale.size(), "] is ", hexadecimal(word),
           ", but its bits 63..47 and 36..32 must be 0");
    }
    if (!std::isnormal(scale) && (word & 0x7FFFE000) != 0) {
      fail(kOp, "words[", output.scale.size(), "] has the scale ", double{scale},
           ", but must have a normal number or 0");
    }
    const auto nine_bits = static_cast<std::int32_t>(word >> 37 & 0x1FF);
    output.scale.push_back(scale);
    output.zero_point.push_back(size_of(dtype) == 1 ? (nine_bits ^ 0x100) - 0x100 : 0);
  }
  return output;
}

std::string to_string(const Output& output) {
  const bool per_channel = output.scale.size() > 1 || output.zero_point.size() > 1;
  return concat(output.dtype, output.relu ? " after relu" : "", per_channel ? " by channel" : "");
}

std::string to_string(const QuantizeProblem& problem) {
  return concat(lengths_text(problem.axes), " sums to ", to_string(problem.output));
}

Output ops::checked_output(std::string_view op, std::string_view name, Output output, int64_t channels) {
  const DType dtype = output.dtype;
  const bool has_8_bits = dtype == DType::i8 || dtype == DType::u8;
  if (!has_8_bits && dtype != DType::f16 && dtype != DType::f32 && dtype != DType::i32) {
    fail(op, name, ".dtype is ", dtype, ", but must be int8, uint8, float16, float32 or int32");
  }
  for (const auto& [field, entries] :
       {std::pair{".scale", std::ssize(output.scale)}, {".zero_point", std::ssize(output.zero_point)}}) {
    if (entries != 1 && entries != channels) {
      fail(op, name, field, " has ", entries, " entries, but must have one, or one for each of the ", channels,
           " channels");
    }
  }
  for (const double scale : output.scale) {
    if (!std::isfinite(scale)) fail(op, name, ".scale holds ", scale, ", but must be finite");
    if (dtype == DType::i32 && scale != 1) fail(op, name, ".scale holds ", scale, ", but must be 1 for int32");
  }
  for (const std::int32_t zero_point : output.zero_point) {
    if (has_8_bits ? zero_point < -256 || zero_point > 255 : zero_point != 0) {
      fail(op, name, ".zero_point holds ", zero_point, ", but must be ", has_8_bits ? "-256 to 255" : "0", " for ",
           dtype);
    }
  }
  if (output.scale.size() == 1) output.scale.assign(output.zero_point.size(), float{output.scale[0]});
  if (output.zero_point.size() == 1) output.zero_point.assign(output.scale.size(), int{output.zero_point[0]});
  return output;
}

Operation<QuantizeProblem> ops::quantize(OutputStrides strides, const TensorDesc& x,
                                         const QuantizeOptions& options) {
  constexpr std::string_view kOp = "quantize";
  Signature signature(kOp, strides);
  signature.add_input("x", x);
  check_dtype(kOp, "x", x.dtype, DType::i32, DType::i32);
  check_choice(kOp, "layout", options.layout, Layout::channels_last);
  const std::size_t axis = options.layout == Layout::channels_last ? x.rank() - 1 : 1;
  Output output = checked_output(kOp, "output", options.output, axis < x.rank() ? x.shape[axis] : 1);
  const TensorDesc y = signature.add_output("out", dense_in_order_of(x, output.dtype));
  Axes axes = axes_of({y, x});
  if (output.scale.size() > 1) axes[axis].stride[QuantizeProblem::kChannel] = 1;
  return {std::move(signature), {std::move(output), simplified(std::move(axes))}};
}

}  // namespace tilewright
