#include "support/accuracy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace tilewright::testing {

void expect_accurate(const Values& actual, const Values& exact, double scale, DType dtype) {
  const double computing = scale * 4e-6 * (dtype == DType::f64 ? 0x1p-29 : 1);
  const int fraction_bits = dtype == DType::f16 ? 10 : 7;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (actual[i] == exact[i] || (std::isnan(actual[i]) && std::isnan(exact[i]))) continue;
    const int exponent = std::max(std::ilogb(std::abs(exact[i]) + computing), dtype == DType::f16 ? -14 : -126);
    const double rounding = size_of(dtype) == 2 ? std::ldexp(0.5, exponent - fraction_bits) : 0;
    ASSERT_NEAR(actual[i], exact[i], computing + rounding) << "element " << i;
  }
}

}  // namespace tilewright::testing
