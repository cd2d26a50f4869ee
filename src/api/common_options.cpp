#include "api/common_options.h"

#include "core/fail.h"

namespace tilewright::detail {

void check_stride_is_given(const OptionValue& value, const OptionPlace& place) {
  if (std::get<Dims>(value).empty())
    fail(place.op, "stride is (), but must have an entry per spatial axis, or one for all");
}

void add_formula(PlanKey& key, const Epilogue& formula) {
  key.add_all(formula.expr, formula.operands.size());
  for (const TensorDesc& operand : formula.operands) key.add(operand);
}

}  // namespace tilewright::detail
