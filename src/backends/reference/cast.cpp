#include "ops/cast.h"

#include "core/dtype_kinds.h"

#include <cstdint>
#include <cstring>

#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {

template <>
void evaluate(const CastProblem& problem, const Launch& launch) {
  for_each_cell(problem.axes, [&](const Offsets& at) {
    const std::byte* in = launch.input(0) + at[kIn];
    std::byte* out = launch.output(0) + at[kOut];
    const Number value = read_element(problem.from, in);
    if (problem.from == problem.to) {
      std::memcpy(out, in, size_of(problem.to));
    } else if (is_integer(problem.from) && is_integer(problem.to)) {
      // Wrapping keeps the low bytes, which come first.
      const std::uint64_t bits =
          value.real < 0 ? -static_cast<std::uint64_t>(-value.real) : static_cast<std::uint64_t>(value.real);
      std::memcpy(out, &bits, size_of(problem.to));
    } else {
      write_element(problem.to, out, value);
    }
  });
}

}  // namespace tilewright::reference
