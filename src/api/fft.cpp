#include "ops/fft.h"

#include "api/make_plan.h"
#include "api/run_once.h"
#include "ops/panels.h"

namespace tilewright {

template <>
void PlanKey::add_options(const FftOptions& options) {
  // Binding every member makes a new one a compile error here, not a stale plan.
  const auto& [s, axes, norm] = options;
  add_all(s, axes, norm);
}

template <>
void PlanKey::add_options(const FftSplitOptions& options) {
  const auto& [axes, inverse, norm] = options;
  add_all(axes, inverse, norm);
}

Plan plan_fftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return make_plan(ops::fft, how, FftFunction::fftn, x, options);
}

Plan plan_ifftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return make_plan(ops::fft, how, FftFunction::ifftn, x, options);
}

Plan plan_rfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return make_plan(ops::fft, how, FftFunction::rfftn, x, options);
}

Plan plan_ihfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return make_plan(ops::fft, how, FftFunction::ihfftn, x, options);
}

Plan plan_hfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return make_plan(ops::fft, how, FftFunction::hfftn, x, options);
}

Plan plan_irfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return make_plan(ops::fft, how, FftFunction::irfftn, x, options);
}

void fftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  plan_fftn(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

void ifftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  plan_ifftn(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

void rfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  plan_rfftn(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

void ihfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  plan_ihfftn(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

void hfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  plan_hfftn(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

void irfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  plan_irfftn(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_fftn_split(const TensorDesc& re, const TensorDesc& im, const FftSplitOptions& options,
                     const PlanOptions& how) {
  return make_plan(ops::fftn_split, how, re, im, options);
}

void fftn_split(const TensorView& re, const TensorView& im, const TensorView& out_re, const TensorView& out_im,
                const FftSplitOptions& options, const RunContext& context) {
  run_once({re, im}, {}, {out_re, out_im}, context,
           [&](const PlanOptions& how) { return plan_fftn_split(re.desc(), im.desc(), options, how); });
}

Plan plan_to_panels(const TensorDesc& x, const ToPanelsOptions& options, const PlanOptions& how) {
  return make_plan(ops::to_panels, how, x, options.width);
}

void to_panels(const TensorView& x, const TensorView& y, const ToPanelsOptions& options,
               const RunContext& context) {
  plan_to_panels(x.desc(), options, one_shot(y, context)).run({x}, {y}, context);
}

Plan plan_from_panels(const TensorDesc& p, const FromPanelsOptions& options, const PlanOptions& how) {
  return make_plan(ops::from_panels, how, p, options.n);
}

void from_panels(const TensorView& p, const TensorView& y, const FromPanelsOptions& options,
                 const RunContext& context) {
  plan_from_panels(p.desc(), options, one_shot(y, context)).run({p}, {y}, context);
}

}  // namespace tilewright
