#include "backends/cpu/softmax/two_passes.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/engine.h"
#include "backends/cpu/softmax/grad_kernels.h"

namespace tilewright::cpu {
namespace {

class TwoPasses final : public LineKernel {
 public:
  TwoPasses(const SoftmaxProblem& problem, const LineJob& job, LinesAs as, const Target& target)
      : LineKernel(job, cut_and_share(job, as, target), target) {
    const auto& kernels = kernels_for<SoftmaxGradKernels>(target);
    kernels_ =
        (problem.kind == SoftmaxKind::softmax_grad ? kernels.softmax : kernels.log_softmax)(problem.input, as);
  }

  void run(const Launch& launch) const override {
    const LineEngine::Tensors tensors{launch.output(0), launch.input(0), launch.input(1)};
    engine().run(launch, tensors, {0, engine().batches()}, [&](const LineEngine::Batch& batch) {
      batch.reduce(kernels_.sums, {}, batch.arrays());
      batch.map(kernels_.results, {0, batch.arrays()});
    });
  }

 private:
  SoftmaxGradKernels::Pair kernels_;
};

}  // namespace

LineJob job_of_gradient(const SoftmaxProblem& problem) {
  return {.kept = problem.batch,
          .along = {problem.axis},
          .dtype = problem.input,
          .inputs = 2,
          .writes = true,
          .rereads = true,
          .arrays = 1,
          .cost = problem.kind == SoftmaxKind::softmax_grad ? 16 : 32};
}

std::unique_ptr<Kernel> build_two_passes(const SoftmaxProblem& problem, const Target& target) {
  const LineJob job = job_of_gradient(problem);
  return std::make_unique<TwoPasses>(problem, job, lies_as_columns(job, target) ? LinesAs::columns : LinesAs::rows,
                                     target);
}

}  // namespace tilewright::cpu
