#include "ops/fft.h"

#include "api/op_def.h"
#include "ops/panels.h"

namespace tilewright {
namespace {

template <FftFunction function>
Operation<FftProblem> describe(ops::OutputStrides strides, const TensorDesc& x, const FftOptions& options) {
  return ops::fft(strides, function, x, options);
}

constexpr std::array<std::string_view, 3> kNorms{"backward", "ortho", "forward"};

constexpr auto kLengths =
    option<&FftOptions::s>("s", "Those axes' lengths (default: the input's; 2 (m - 1) if Hermitian)");
template <class O>
constexpr Option<O> kAxes =
    option<&O::axes>("axes", "The axes to transform (default: all, or the last few)").spelt(Spelling::axis_list);
template <class O>
constexpr Option<O> kNorm = option<&O::norm>("norm", "The direction that is scaled", kNorms);

constexpr OpDef<FftOptions> kFftn{
    .name = "fftn",
    .summary = "The discrete Fourier transform",
    .describe = described_by<describe<FftFunction::fftn>>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kLengths, kAxes<FftOptions>, kNorm<FftOptions>},
    .key_prefix = {static_cast<int64_t>(FftFunction::fftn)},
};

constexpr OpDef<FftOptions> kIfftn{
    .name = "ifftn",
    .summary = "The inverse of fftn",
    .describe = described_by<describe<FftFunction::ifftn>>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kLengths, kAxes<FftOptions>, kNorm<FftOptions>},
    .key_prefix = {static_cast<int64_t>(FftFunction::ifftn)},
};

constexpr OpDef<FftOptions> kRfftn{
    .name = "rfftn",
    .summary = "Half of the Fourier transform of real numbers",
    .describe = described_by<describe<FftFunction::rfftn>>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kLengths, kAxes<FftOptions>, kNorm<FftOptions>},
    .key_prefix = {static_cast<int64_t>(FftFunction::rfftn)},
};

constexpr OpDef<FftOptions> kIrfftn{
    .name = "irfftn",
    .summary = "The inverse of rfftn",
    .describe = described_by<describe<FftFunction::irfftn>>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kLengths, kAxes<FftOptions>, kNorm<FftOptions>},
    .key_prefix = {static_cast<int64_t>(FftFunction::irfftn)},
};

constexpr OpDef<FftOptions> kHfftn{
    .name = "hfftn",
    .summary = "The real Fourier transform of half of a Hermitian sequence",
    .describe = described_by<describe<FftFunction::hfftn>>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kLengths, kAxes<FftOptions>, kNorm<FftOptions>},
    .key_prefix = {static_cast<int64_t>(FftFunction::hfftn)},
};

constexpr OpDef<FftOptions> kIhfftn{
    .name = "ihfftn",
    .summary = "The inverse of hfftn",
    .describe = described_by<describe<FftFunction::ihfftn>>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {kLengths, kAxes<FftOptions>, kNorm<FftOptions>},
    .key_prefix = {static_cast<int64_t>(FftFunction::ihfftn)},
};

constexpr OpDef<FftSplitOptions> kFftnSplit{
    .name = "fftn_split",
    .summary = "The Fourier transform, with the real and imaginary parts apart",
    .describe = described_by<ops::fftn_split>,
    .inputs = {"re", "im"},
    .outputs = {"out_re", "out_im"},
    .options = {kAxes<FftSplitOptions>, option<&FftSplitOptions::inverse>("inverse", "Take the inverse transform"),
                kNorm<FftSplitOptions>},
};

constexpr OpDef<ToPanelsOptions> kToPanels{
    .name = "to_panels",
    .summary = "Split complex matrices into panels of real and imaginary rows",
    .describe = described_by<ops::to_panels>,
    .inputs = {"x"},
    .outputs = {"out"},
    .options = {option<&ToPanelsOptions::width>("width", "The columns of a panel").required()},
};

constexpr OpDef<FromPanelsOptions> kFromPanels{
    .name = "from_panels",
    .summary = "Join such panels into complex matrices",
    .describe = described_by<ops::from_panels>,
    .inputs = {"p"},
    .outputs = {"out"},
    .options = {option<&FromPanelsOptions::n>("n", "The columns of a matrix").required()},
};

}  // namespace

Plan plan_fftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return plan_op<kFftn>({x}, options, how);
}

void fftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  run_op<kFftn>({x}, {y}, options, context);
}

Plan plan_ifftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return plan_op<kIfftn>({x}, options, how);
}

void ifftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  run_op<kIfftn>({x}, {y}, options, context);
}

Plan plan_rfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return plan_op<kRfftn>({x}, options, how);
}

void rfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  run_op<kRfftn>({x}, {y}, options, context);
}

Plan plan_irfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return plan_op<kIrfftn>({x}, options, how);
}

void irfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  run_op<kIrfftn>({x}, {y}, options, context);
}

Plan plan_hfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return plan_op<kHfftn>({x}, options, how);
}

void hfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  run_op<kHfftn>({x}, {y}, options, context);
}

Plan plan_ihfftn(const TensorDesc& x, const FftOptions& options, const PlanOptions& how) {
  return plan_op<kIhfftn>({x}, options, how);
}

void ihfftn(const TensorView& x, const TensorView& y, const FftOptions& options, const RunContext& context) {
  run_op<kIhfftn>({x}, {y}, options, context);
}

Plan plan_fftn_split(const TensorDesc& re, const TensorDesc& im, const FftSplitOptions& options,
                     const PlanOptions& how) {
  return plan_op<kFftnSplit>({re, im}, options, how);
}

void fftn_split(const TensorView& re, const TensorView& im, const TensorView& out_re, const TensorView& out_im,
                const FftSplitOptions& options, const RunContext& context) {
  run_op<kFftnSplit>({re, im}, {out_re, out_im}, options, context);
}

Plan plan_to_panels(const TensorDesc& x, const ToPanelsOptions& options, const PlanOptions& how) {
  return plan_op<kToPanels>({x}, options, how);
}

void to_panels(const TensorView& x, const TensorView& y, const ToPanelsOptions& options,
               const RunContext& context) {
  run_op<kToPanels>({x}, {y}, options, context);
}

Plan plan_from_panels(const TensorDesc& p, const FromPanelsOptions& options, const PlanOptions& how) {
  return plan_op<kFromPanels>({p}, options, how);
}

void from_panels(const TensorView& p, const TensorView& y, const FromPanelsOptions& options,
                 const RunContext& context) {
  run_op<kFromPanels>({p}, {y}, options, context);
}

namespace families {
std::vector<Operator> fft() {
  return catalog_entries<kFftn, kIfftn, kRfftn, kIrfftn, kHfftn, kIhfftn, kFftnSplit, kToPanels, kFromPanels>();
}
}  // namespace families

}  // namespace tilewright
