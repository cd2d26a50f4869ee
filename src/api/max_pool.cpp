#include "ops/max_pool.h"

#include "api/make_plan.h"

namespace tilewright {

// Binding every member makes a new one a compile error here, not a stale plan.

template <>
void PlanKey::add_options(const MaxPoolOptions& options) {
  const auto& [kernel, stride, padding, dilation, ceil_mode, layout, return_indices, index_dtype, base] = options;
  add_all(kernel, stride, padding, dilation, ceil_mode, layout, return_indices, index_dtype, base);
}

template <>
void PlanKey::add_options(const MaxPoolGradOptions& options) {
  const auto& [kernel, stride, padding, dilation, ceil_mode, layout] = options;
  add_all(kernel, stride, padding, dilation, ceil_mode, layout);
}

template <>
void PlanKey::add_options(const MaxPoolGradWithArgmaxOptions& options) {
  const auto& [input_shape, kernel, stride, padding, dilation, ceil_mode, layout, base] = options;
  add_all(input_shape, kernel, stride, padding, dilation, ceil_mode, layout, base);
}

Plan plan_max_pool(const TensorDesc& x, const MaxPoolOptions& options, const PlanOptions& how) {
  return make_plan(ops::max_pool, how, x, options);
}

void max_pool(const TensorView& x, const TensorView& y, const MaxPoolOptions& options, const RunContext& context) {
  if (options.return_indices) fail("max_pool", "return_indices is true, but there is no tensor for the indices");
  plan_max_pool(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

void max_pool(const TensorView& x, const TensorView& y, const TensorView& indices, const MaxPoolOptions& options,
              const RunContext& context) try {
  MaxPoolOptions with_indices = options;
  with_indices.return_indices = true;
  with_indices.index_dtype = indices.desc().dtype;
  PlanOptions how = one_shot(y, context);
  how.output_strides.push_back(indices.desc().strides);
  plan_max_pool(x.desc(), with_indices, how).run({x}, {y, indices}, context);
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

Plan plan_max_pool_grad(const TensorDesc& x, const TensorDesc& grad, const MaxPoolGradOptions& options,
                        const PlanOptions& how) {
  return make_plan(ops::max_pool_grad, how, x, grad, options);
}

void max_pool_grad(const TensorView& x, const TensorView& grad, const TensorView& dx,
                   const MaxPoolGradOptions& options, const RunContext& context) {
  plan_max_pool_grad(x.desc(), grad.desc(), options, one_shot(dx, context)).run({x, grad}, {dx}, context);
}

Plan plan_max_pool_grad_with_argmax(const TensorDesc& grad, const TensorDesc& indices,
                                    const MaxPoolGradWithArgmaxOptions& options, const PlanOptions& how) {
  return make_plan(ops::max_pool_grad_with_argmax, how, grad, indices, options);
}

void max_pool_grad_with_argmax(const TensorView& grad, const TensorView& indices, const TensorView& dx,
                               const MaxPoolGradWithArgmaxOptions& options, const RunContext& context) {
  plan_max_pool_grad_with_argmax(grad.desc(), indices.desc(), options, one_shot(dx, context))
      .run({grad, indices}, {dx}, context);
}

}  // namespace tilewright
