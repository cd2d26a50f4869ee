#include "backends/cpu/strategies.h"

#include "backends/cpu/activation/kernels.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/engine.h"
#include "ops/activation.h"

namespace tilewright::cpu {
namespace {

/// The innermost axis makes the lines, unless it is so short that its cells are better gathered.
LineJob job_of(const ActivateProblem& problem, const Target& target) {
  LineJob job{.kept = {}, .along = problem.axes, .dtype = problem.dtype, .writes = true, .totals = 0};
  job.cost = problem.activation.kind == Activation::Kind::silu ? 24 : 8;
  if (problem.axes.size() > 1 && problem.axes.back().length >= job.lanes(target)) {
    job.kept.assign(problem.axes.begin(), problem.axes.end() - 1);
    job.along = {problem.axes.back()};
  }
  return job;
}

class Activate final : public LineKernel {
 public:
  Activate(const ActivateProblem& problem, const LineJob& job, const Target& target)
      : LineKernel(job, cut_and_share(job, LinesAs::rows, target), target),
        slope_(problem.activation.slope),
        activate_(kernels_for<ActivationKernels>(target).mapper(problem.activation.kind, problem.dtype)) {}

  void run(const Launch& launch) const override {
    engine().run(launch, {launch.output(0), launch.input(0)}, {0, engine().batches()},
                 [&](const LineEngine::Batch& batch) { batch.map(activate_, {slope_}); });
  }

 private:
  double slope_;
  Mapper activate_;
};

std::unique_ptr<Kernel> build_rows(const ActivateProblem& problem, const Target& target) {
  return std::make_unique<Activate>(problem, job_of(problem, target), target);
}

constexpr auto kStrategies = std::to_array<Strategy<ActivateProblem>>({
    {"rows", takes_anything<ActivateProblem>, build_rows},
});

}  // namespace

template <>
Strategies<ActivateProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
