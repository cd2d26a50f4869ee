#pragma once

#include <vector>

#include "tilewright/dtype.h"

namespace tilewright::testing {

using Values = std::vector<double>;

/// The promised bound: 4e-6 of the scale in f32 and as many ulps in f64, plus the output type's own rounding.
void expect_accurate(const Values& actual, const Values& exact, double scale, DType dtype);

}  // namespace tilewright::testing
