#include "backends/cpu/strategies.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/engine.h"
#include "backends/cpu/lines/lists.h"
#include "backends/cpu/reduce/choice.h"
#include "backends/cpu/reduce/norms.h"
#include "backends/cpu/reduce/tiny_p.h"

namespace tilewright::cpu {
namespace {

Term term_of(const ReduceProblem& problem) {
  if (problem.statistic == Statistic::amax) return Term::maximum;
  if (problem.statistic == Statistic::amin) return Term::minimum;
  if (!problem.p) return Term::value;
  const double p = *problem.p;
  if (p == 0) return Term::nonzero;
  // The norm of one element is exact.
  if (p == 1 || volume(problem.reduced) == 1) return Term::magnitude;
  if (std::isinf(p)) return p > 0 ? Term::largest : Term::smallest;
  return power_term(p);
}

bool takes_root(Term term) {
  return term == Term::square || term == Term::cube || term == Term::simple_power || term == Term::power;
}

LineJob job_of(const ReduceProblem& problem) {
  LineJob job{
      .kept = problem.kept, .along = problem.reduced, .dtype = problem.input, .arrays = RootKernels::kArrays};
  const Term term = term_of(problem);
  job.cost = term == Term::power ? 64 : term == Term::simple_power ? 8 : 4;
  if (takes_root(term)) shorten_chain(job, problem.p.value_or(1));
  return job;
}

class Reduction final : public LineKernel {
 public:
  Reduction(const ReduceProblem& problem, const LineJob& job, const LineTiling& tiling, const Target& target)
      : LineKernel(job, tiling, target),
        floor_(problem.floor),
        origin_(problem.origin),
        divisor_(problem.statistic == Statistic::mean ? volume(problem.reduced) : 1),
        results_({problem.output, problem.kept, kOut}, sum_dtype(problem.input), target) {
    const ReduceKernels& kernels = kernels_for<ReduceKernels>(target);
    const Term term = term_of(problem);
    if (takes_root(term)) norms_.emplace(problem.p.value_or(1), job, tiling.as, target);
    terms_ = kernels.reducer(term, problem.input, tiling.as);
    // No tensor has enough float16 elements to overflow a float32.
    if (term == Term::value && problem.input != DType::f16)
      shrunk_values_ = kernels.reducer(Term::shrunk_value, problem.input, tiling.as);
    roots_ = kernels.roots(sum_dtype(problem.input));
  }

  void run(const Launch& launch) const override {
    const LineEngine::Tensors tensors{nullptr, launch.input(0) + origin_};
    engine().run(launch, tensors, {0, engine().batches()}, [&](const LineEngine::Batch& batch) {
      norms_ ? norms_->measure(batch, batch.arrays(), floor_) : combine(batch);
      results_.write(batch.arrays()[RootKernels::kSums], batch.lines(), launch.output(0));
    });
  }

 private:
  /// For a statistic, or a norm that takes no root.
  void combine(const LineEngine::Batch& batch) const {
    const Arrays arrays = batch.arrays();
    const int64_t count = batch.lines().count;
    batch.reduce(terms_, {}, arrays);
    if (floor_ > 0) roots_.root(arrays, count, 1, false, floor_);
    if (divisor_ > 1) roots_.divide(arrays, count, divisor_);
    // A sum may have overflowed on the way although its terms cancel in the end.
    if (shrunk_values_.run == nullptr || !roots_.any_not_finite(arrays, count)) return;
    batch.reduce(shrunk_values_, {}, arrays.from_array(RootKernels::kScaledSums));
    roots_.restore(arrays, count, divisor_);
  }

  double floor_;
  int64_t origin_;
  int64_t divisor_;
  List results_;
  std::optional<Norms> norms_;
  Reducer terms_;
  Reducer shrunk_values_;
  RootKernels roots_{};
};

Verdict consider_empty(const ReduceProblem& problem, const Target& /*target*/) {
  return volume(problem.reduced) == 0 ? Verdict::takes() : Verdict::cannot("the lines have elements");
}

std::unique_ptr<Kernel> build_empty(const ReduceProblem& problem, const Target& /*target*/) {
  const double result =
      problem.statistic == Statistic::mean ? std::numeric_limits<double>::quiet_NaN() : problem.floor;
  return build_constants({{0, {problem.output, problem.kept, kOut}, volume(problem.kept), result}});
}

bool has_tiny_p(const ReduceProblem& problem) {
  return takes_root(term_of(problem)) && std::abs(problem.p.value_or(1)) < kTinyP;
}

Verdict consider_tiny_p(const ReduceProblem& problem, const Target& /*target*/) {
  if (volume(problem.reduced) == 0) return Verdict::cannot("the lines are empty");
  return has_tiny_p(problem) ? Verdict::takes() : Verdict::cannot("the sums' type is precise enough");
}

template <Verdict (*consider)(const LineJob&, const Target&)>
Verdict consider_lines(const ReduceProblem& problem, const Target& target) {
  if (volume(problem.reduced) == 0) return Verdict::cannot("the lines are empty");
  if (has_tiny_p(problem)) return Verdict::cannot("the root would magnify the rounding too much");
  return consider(job_of(problem), target);
}

template <LinesAs as>
std::unique_ptr<Kernel> build_lines(const ReduceProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  return std::make_unique<Reduction>(problem, job, cut_and_share(job, as, target), target);
}

Verdict consider_few_columns(const LineJob& job, const Target& /*target*/) {
  return has_few_columns(job) ? Verdict::takes() : Verdict::passes("the lines are not a few long, dense columns");
}

std::unique_ptr<Kernel> build_few_columns(const ReduceProblem& problem, const Target& target) {
  const LineJob job = job_of(problem);
  return std::make_unique<Reduction>(problem, job, fold_and_share(job, target), target);
}

constexpr auto kStrategies = std::to_array<Strategy<ReduceProblem>>({
    {"empty", consider_empty, build_empty},
    {"tiny_p", consider_tiny_p, build_tiny_p},
    {"few_columns", consider_lines<consider_few_columns>, build_few_columns},
    {"columns", consider_lines<consider_columns>, build_lines<LinesAs::columns>},
    {"short_rows", consider_lines<consider_short_rows>, build_lines<LinesAs::columns>},
    {"rows", consider_lines<takes_anything<LineJob>>, build_lines<LinesAs::rows>},
});

}  // namespace

template <>
Strategies<ReduceProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
