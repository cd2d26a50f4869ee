#include "backends/reference/quantize.h"

#include <algorithm>
#include <cmath>

#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"
#include "ops/quantize.h"

namespace tilewright::reference {

void write_back(const Output& output, int64_t channel, std::int32_t sum, std::byte* element) {
  const int64_t entry = output.scale.size() > 1 ? channel : 0;
  if (output.relu) sum = std::max(sum, 0);
  // The two roundings to f32 are part of the definition.
  const float scaled = static_cast<float>(sum) * output.scale[entry];
  long double value = scaled;
  if (output.dtype == DType::i32) value = sum;
  if (output.dtype == DType::f16) value = std::clamp(scaled, -65504.0F, 65504.0F);
  if (size_of(output.dtype) == 1)
    value = std::clamp(std::nearbyint(scaled), -256.0F, 255.0F) + output.zero_point[entry];
  write_element(output.dtype, element, {value});
}

template <>
void evaluate(const QuantizeProblem& problem, const Launch& launch) {
  for_each_cell(problem.axes, [&](const Offsets& at) {
    const auto sum = static_cast<std::int32_t>(read_element(DType::i32, launch.input(0) + at[kIn]).real);
    write_back(problem.output, at[QuantizeProblem::kChannel], sum, launch.output(0) + at[kOut]);
  });
}

}  // namespace tilewright::reference
