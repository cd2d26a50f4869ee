// From exact int32 sums to the numbers that are stored, as an Ascend core's write-back unit does it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tilewright/plan.h"
#include "tilewright/window.h"

namespace tilewright {

/// One way to write sums back. First relu, if asked for; then v = float(sum) * scale; then, by type:
///
///   i8, u8   v is rounded to nearest even and clamped to -256..255; the zero point is added; that is clamped
///            to the type
///   f16      v is rounded to nearest even, and saturates at +-65504
///   f32      v
///   i32      the sum itself, with no scale
struct Output {
  DType dtype = DType::i8;
  std::vector<float> scale{1};              ///< Finite. One, or one per channel.
  std::vector<std::int32_t> zero_point{0};  ///< -256 to 255, and 0 unless the type has 8 bits. Likewise.
  bool relu = false;

  /// Reads CANN's packed scales, one or one per channel: the top 19 bits of an f32 in bits 31..13, and a zero point
  /// in bits 45..37, which only the 8-bit types use. Bit 46 is not read, as `dtype` tells the sign.
  static Output from_scale_words(DType dtype, std::span<const std::uint64_t> words, bool relu = false);

  friend bool operator==(const Output&, const Output&) = default;
};

std::string to_string(const Output& output);

struct QuantizeOptions {
  Output output{};
  Layout layout = Layout::channels_first;  ///< Says which axis has the channels: the second, or the last.
};

/// Takes i32. The result keeps x's memory order by default.
Plan plan_quantize(const TensorDesc& x, const QuantizeOptions& options, const PlanOptions& how = {});
void quantize(const TensorView& x, const TensorView& y, const QuantizeOptions& options,
              const RunContext& context = {});

}  // namespace tilewright
