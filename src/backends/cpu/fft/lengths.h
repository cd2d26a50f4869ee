// How a length is factored, and roughly how many cycles its transform takes for one panel.
#pragma once

#include <vector>

#include "ops/fft.h"

namespace tilewright::cpu {

/// Ascending, with repeats.
std::vector<int64_t> prime_factors(int64_t n);

/// Those of the passes, in their order. A prime may be too large for a butterfly.
std::vector<int64_t> radices_of(int64_t n);

/// The length, from `least` on, whose transform is quickest.
int64_t quick_length(int64_t least);

enum class Algorithm : std::uint8_t { mixed_radix, rader, rader_rows, bluestein };

struct Costed {
  Algorithm algorithm;
  double cycles;
};

/// For a complex transform, or a real one of odd length.
Costed choose_algorithm(int64_t n, bool real);

double panel_cycles(FftKind kind, int64_t n);

/// For a complex transform over several axes, all by mixed radix.
double joined_cycles(const std::vector<int64_t>& lengths);

/// The points that a transform works on.
int64_t working_points(FftKind kind, int64_t n);

}  // namespace tilewright::cpu
