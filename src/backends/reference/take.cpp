#include "ops/take.h"

#include <cstring>

#include "backends/reference/strategies.h"

namespace tilewright::reference {

template <>
void evaluate(const TakeProblem& problem, const Launch& launch) {
  problem.check_indices(launch.input(1));
  for_each_cell(problem.axes, [&](const Offsets& at) {
    const int64_t index = problem.index_at(launch.input(1) + at[kIndices]);
    const int64_t place = index < 0 ? index + problem.length : index;
    std::memcpy(launch.output(0) + at[kOut], launch.input(0) + at[kIn] + place * problem.step, problem.run_bytes);
  });
}

}  // namespace tilewright::reference
