// What the two FFT interfaces share: an unscaled transform of dense single-precision data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tilewright/plan.h"

namespace tilewright::cann {

enum class FftKind : std::uint8_t { complex, real_to_complex, complex_to_real, split };

struct FftShape {
  Dims lengths;
  int64_t batch;
  bool batch_is_last = false;
};

/// `inverse` is the plus sign in the exponent.
Plan plan_transform(FftKind kind, const FftShape& shape, bool inverse);

/// Takes the inputs' addresses, and then the outputs'. An input that an output overlaps is copied first, unless the
/// plan works in place.
void run_transform(const Plan& plan, std::span<void* const> addresses, std::span<std::byte> workspace);

}  // namespace tilewright::cann
