#include "backends/cpu/strategies.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/engine.h"
#include "backends/cpu/lines/lists.h"
#include "backends/cpu/reduce/choice.h"
#include "backends/cpu/reduce/kernels.h"
#include "backends/cpu/reduce/tiny_p.h"

namespace tilewright::cpu {
namespace {

Term term_of(const ReduceProblem& problem) {
  if (!problem.p) return Term::value;
  const double p = *problem.p;
  if (p == 0) return Term::nonzero;
  // The norm of one element is exact.
  if (p == 1 || volume(problem.reduced) == 1) return Term::magnitude;
  if (std::isinf(p)) return p > 0 ? Term::largest : Term::smallest;
  if (p == 2) return Term::square;
  if (p == 3) return Term::cube;
  return is_simple_exponent(p) ? Term::simple_power : Term::power;
}

bool takes_root(Term term) {
  return term == Term::square || term == Term::cube || term == Term::simple_power || term == Term::power;
}

LineJob job_of(const ReduceProblem& problem) {
  LineJob job{
      .kept = problem.kept, .along = problem.reduced, .dtype = problem.input, .arrays = RootKernels::kArrays};
  const Term term = term_of(problem);
  job.cost = term == Term::power ? 64 : term == Term::simple_power ? 8 : 4;
  // The root multiplies the sum's error by 1 / p.
  if (const double size = std::abs(problem.p.value_or(1)); takes_root(term) && size < 1) {
    job.chain = round_down(static_cast<int64_t>(static_cast<double>(job.chain) * size), 2);
  }
  return job;
}

class Reduction final : public LineKernel {
 public:
  Reduction(const ReduceProblem& problem, const LineJob& job, const LineTiling& tiling, const Target& target)
      : LineKernel(job, tiling, target),
        term_(term_of(problem)),
        p_(takes_root(term_) ? problem.p.value_or(1) : 1),
        floor_(problem.floor),
        origin_(problem.origin),
        sums_(sum_dtype(problem.input)),
        results_({problem.output, problem.kept, kOut}, sums_, target) {
    const ReduceKernels& kernels = kernels_for<ReduceKernels>(target);
    terms_ = kernels.reducer(term_, problem.input, tiling.as);
    extremes_ = kernels.reducer(p_ > 0 ? Term::largest : Term::smallest, problem.input, tiling.as);
    scaled_terms_ =
        kernels.reducer(term_ == Term::power ? Term::power : Term::scaled_simple_power, problem.input, tiling.as);
    roots_ = kernels.roots(sums_);
    // From here on, all the terms that underflowed add up to less than half an ulp.
    const double lost =
        sums_ == DType::f64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
    least_sum_ = lost * (sums_ == DType::f64 ? 0x1p53 : 0x1p24) * static_cast<double>(volume(problem.reduced));
  }

  void run(const Launch& launch) const override {
    const LineEngine::Tensors tensors{nullptr, launch.input(0) + origin_};
    engine().run(launch, tensors, {0, engine().batches()}, [&](const LineEngine::Batch& batch) {
      const Arrays arrays = batch.arrays();
      const Factors factors{p_, arrays.from_array(RootKernels::kExtremes)};
      if (term_ == Term::power) fill_array(factors.per_line[0], sums_, batch.lines().count, 1);
      batch.reduce(terms_, factors, arrays);
      if (takes_root(term_) || floor_ > 0) {
        roots_.root(arrays, batch.lines().count, p_, takes_root(term_) && rescue(batch, factors), floor_);
      }
      results_.write(arrays[RootKernels::kSums], batch.lines(), launch.output(0));
    });
  }

 private:
  /// If a sum has overflowed or underflowed, sums again with each line divided by its extreme, and says so.
  bool rescue(const LineEngine::Batch& batch, const Factors& by_extremes) const {
    const Arrays arrays = batch.arrays();
    const int64_t count = batch.lines().count;
    if (!roots_.any_doubtful(arrays, count, least_sum_)) return false;
    batch.reduce(extremes_, {}, by_extremes.per_line);
    if (roots_.any_to_scale(arrays, count, least_sum_)) {
      batch.reduce(scaled_terms_, by_extremes, arrays.from_array(RootKernels::kScaledSums));
    }
    roots_.choose(arrays, count, least_sum_);
    return true;
  }

  Term term_;
  double p_;  ///< Of the root.
  double floor_;
  int64_t origin_;
  DType sums_;
  List results_;
  Reducer terms_;
  Reducer extremes_;
  Reducer scaled_terms_;
  RootKernels roots_{};
  double least_sum_;
};

Verdict consider_empty(const ReduceProblem& problem, const Target& /*target*/) {
  return volume(problem.reduced) == 0 ? Verdict::takes() : Verdict::cannot("the lines have elements");
}

std::unique_ptr<Kernel> build_empty(const ReduceProblem& problem, const Target& /*target*/) {
  return build_constants({{0, {problem.output, problem.kept, kOut}, volume(problem.kept), problem.floor}});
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
