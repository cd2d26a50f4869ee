// One-shot calls with optional inputs, or with several outputs.
#pragma once

#include <vector>

#include "api/make_plan.h"

namespace tilewright {

using OptionalView = std::optional<TensorView>;

inline std::optional<TensorDesc> desc_of(const OptionalView& view) {
  return view ? std::optional(view->desc()) : std::nullopt;
}

/// Runs plan_for(how) on the required inputs, and on those of the others that there are.
template <class PlanFor>
void run_once(std::initializer_list<TensorView> required, std::initializer_list<const OptionalView*> optional,
              std::initializer_list<TensorView> outputs, const RunContext& context, PlanFor plan_for) try {
  std::vector<TensorView> inputs;
  inputs.reserve(required.size() + optional.size());
  inputs.assign(required);
  for (const OptionalView* view : optional) {
    if (*view) inputs.push_back(**view);
  }
  PlanOptions how = one_shot(*outputs.begin(), context);
  for (const TensorView& output : std::span(outputs).subspan(1))
    how.output_strides.push_back(output.desc().strides);
  plan_for(how).run(inputs, std::span(outputs), context);
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

}  // namespace tilewright
