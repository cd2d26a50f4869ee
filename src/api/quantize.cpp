#include "ops/quantize.h"

#include "api/make_plan.h"

namespace tilewright {

template <>
void PlanKey::add_options(const QuantizeOptions& options) {
  // Binding every member makes a new one a compile error here, not a stale plan.
  const auto& [output, layout] = options;
  add_all(output, layout);
}

Plan plan_quantize(const TensorDesc& x, const QuantizeOptions& options, const PlanOptions& how) {
  return make_plan(ops::quantize, how, x, options);
}

void quantize(const TensorView& x, const TensorView& y, const QuantizeOptions& options, const RunContext& context) {
  plan_quantize(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

}  // namespace tilewright
