#include "ops/activation.h"

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {

template <>
void evaluate(const ActivateProblem& problem, const Launch& launch) {
  for_each_cell(problem.axes, [&](const Offsets& at) {
    const long double x = read_element(problem.dtype, launch.input(0) + at[kIn]).real;
    write_element(problem.dtype, launch.output(0) + at[kOut], {activated(problem.activation, x)});
  });
}

}  // namespace tilewright::reference
