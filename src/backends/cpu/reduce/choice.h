// The choice between rows and columns, which a reduction and its gradient make alike.
#pragma once

#include "backends/cpu/lines/tiling.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

inline Verdict consider_columns(const LineJob& job, const Target& target) {
  return lies_as_columns(job, target) ? Verdict::takes() : Verdict::passes("too few lines lie side by side");
}

/// They are transposed into columns in the first cache, so that no lane idles and none is summed across.
inline Verdict consider_short_rows(const LineJob& job, const Target& target) {
  return has_short_rows(job, target) ? Verdict::takes() : Verdict::passes("the rows fill a vector, or are few");
}

}  // namespace tilewright::cpu
