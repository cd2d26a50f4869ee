#include "ops/norm.h"

#include "backends/cuda/lines.h"
#include "backends/cuda/strategies.h"
#include "core/fail.h"

namespace tilewright::cuda {
namespace {

LinesParams params_for(Program& program, const Groups& problem) {
  LinesParams params{};
  params.activation = nonlinearity_of(problem.activation);
  params.slope = problem.activation.slope;
  params.channels = divisor_of(problem.all_channels());
  params.channels_of_group = divisor_of(problem.channels[0].length);
  if (problem.weight) params.entries[kWeight] = list_of(program, problem.weight->values);
  if (problem.bias) params.entries[kBias] = list_of(program, problem.bias->values);
  return params;
}

void bind_parameters(const Groups& problem, const Run& run, LinesParams& p) {
  if (problem.weight) p.entries[kWeight].data = run.input(problem.weight->input);
  if (problem.bias) p.entries[kBias].data = run.input(problem.bias->input);
}

Lines groups_of(const NormProblem& problem) {
  if (problem.form != NormForm::group)
    unsupported(problem.name(), "of the norms, the CUDA back end has only group_norm");
  LineAxes along = unnumbered(problem.positions);
  along.push_back(problem.weight || problem.bias ? numbered({problem.channels[0]})[0]
                                                 : unnumbered({problem.channels[0]})[0]);
  return {
      "group_norm", "group_norm", problem.dtype, problem.dtype, 1, numbered({problem.images[0], problem.groups}),
      along};
}

void plan_group_norm(const NormProblem& problem, Program& program, Sharing sharing) {
  LinesParams params = params_for(program, problem);
  params.floor = problem.eps;
  params.entries[kMean] = list_of(program, problem.mean);
  params.entries[kRstd] = list_of(program, problem.rstd);
  add_lines(program, groups_of(problem), sharing, params, [problem](const Run& run, LinesParams& p) {
    p.out = run.output(0);
    p.in = run.input(0);
    if (problem.mean) p.entries[kMean].data = run.output(1);
    if (problem.rstd) p.entries[kRstd].data = run.output(2);
    bind_parameters(problem, run, p);
  });
}

Lines channels_of(const GroupNormGradProblem& problem) {
  return {"group_norm",
          "channel_sums",
          problem.dtype,
          std::nullopt,
          2,
          numbered({problem.images[0], problem.groups, problem.channels[0]}),
          unnumbered(problem.positions)};
}

/// Where a gradient's kernels read the mean and rstd: in the inputs, or at these offsets in the workspace.
using MeasuredAt = std::optional<std::array<int64_t, 2>>;

/// If the given statistics were rounded, measures x into the workspace. Either way, gives `params` their lists.
MeasuredAt add_statistics(const GroupNormGradProblem& problem, Program& program, LinesParams& params) {
  params.entries[kMean] = list_of(program, problem.mean);
  params.entries[kRstd] = list_of(program, problem.rstd);
  const int64_t groups = problem.images[0].length * problem.groups.length;
  if (!problem.rounded || groups == 0 || problem.size() == 0) return std::nullopt;

  const NormProblem measurement = problem.measurement();
  LinesParams own = params_for(program, measurement);
  own.floor = measurement.eps;
  own.relative = problem.rounded->relative;
  own.absolute = problem.rounded->absolute;
  own.entries[kGivenRstd] = params.entries[kRstd];
  std::array<int64_t, 2> at{};
  for (const GroupEntry entry : {kMean, kRstd}) {
    at[entry] = program.reserve(capped_product({groups, size_of(DType::f32)}));
    params.entries[entry] = own.entries[entry] = list_of(program, Strided(TensorDesc(DType::f32, {groups})));
  }
  Lines lines = groups_of(measurement);
  lines.formula = "group_statistics";
  lines.output = std::nullopt;
  add_lines(program, lines, consider_splitting(lines).reason.empty() ? Sharing::split : Sharing::whole, own,
            [at](const Run& run, LinesParams& p) {
              p.in = run.input(0);
              p.entries[kGivenRstd].data = run.input(3);
              for (const GroupEntry entry : {kMean, kRstd}) p.entries[entry].data = run.workspace + at[entry];
            });
  return at;
}

/// Sums each channel of each image, then those over the images and over each group, and makes dx of the latter.
void plan_gradient(const GroupNormGradProblem& problem, Program& program, Sharing sharing) {
  constexpr int64_t kPair = 2 * sizeof(double);
  const int64_t images = problem.size() > 0 ? problem.images[0].length : 0;
  const int64_t sums = program.reserve(capped_product({images, problem.all_channels(), kPair}));
  const int64_t terms = program.reserve(capped_product({images, problem.groups.length, kPair}));
  LinesParams params = params_for(program, problem);
  const MeasuredAt measured = add_statistics(problem, program, params);
  const auto binder = [&](int64_t pairs) {
    return [problem, pairs, measured](const Run& run, LinesParams& p) {
      p.out = run.output(0);
      p.in = run.input(0);
      p.in2 = run.input(1);
      p.entries[kMean].data = measured ? run.workspace + (*measured)[kMean] : run.input(2);
      p.entries[kRstd].data = measured ? run.workspace + (*measured)[kRstd] : run.input(3);
      p.sums = reinterpret_cast<double*>(run.workspace + pairs);
      bind_parameters(problem, run, p);
    };
  };
  Lines lines = channels_of(problem);
  if (images > 0) add_lines(program, lines, sharing, params, binder(sums));

  const GroupTotalsParams totals{nullptr,
                                 nullptr,
                                 images,
                                 problem.all_channels(),
                                 problem.channels[0].length,
                                 static_cast<double>(problem.size()),
                                 params.entries[kWeight],
                                 list_of(program, problem.dweight),
                                 list_of(program, problem.dbias)};
  program.add([=, add_up = program.function("group_norm", "group_totals")](const Run& run) {
    GroupTotalsParams p = totals;
    p.sums = reinterpret_cast<double*>(run.workspace + sums);
    p.terms = reinterpret_cast<double*>(run.workspace + terms);
    if (problem.weight) p.weight.data = run.input(problem.weight->input);
    p.dweight.data = run.output(1);
    p.dbias.data = run.output(2);
    add_up(run, p, blocks_for(p.channels + images * problem.groups.length));
  });

  lines.formula = "group_norm_grad";
  lines.output = problem.dtype;
  if (images > 0) add_lines(program, lines, Sharing::none, params, binder(terms));
}

}  // namespace

template <>
Strategies<NormProblem> strategies() {
  return LineStrategies<NormProblem, groups_of, plan_group_norm>::kList;
}

template <>
Strategies<GroupNormGradProblem> strategies() {
  return LineStrategies<GroupNormGradProblem, channels_of, plan_gradient>::kList;
}

}  // namespace tilewright::cuda
