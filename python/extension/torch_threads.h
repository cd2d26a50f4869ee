// PyTorch's OpenMP threads spin after each of its operators, so a second pool on the same cores would slow both.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "errors.h"
#include "tilewright/plan.h"

namespace tilewright::python {

/// Given as an operator's `backend` by tilewright.torch, which stands in for PyTorch's kernels. The call then runs
/// on PyTorch's threads, and may read tensors that require grad.
class TorchThreads {
 public:
  /// For one call, on the calling thread.
  class Team final : public Executor {
   public:
    Team(const TorchThreads& threads, int size) : threads_(&threads), size_(size) {}

    int concurrency() const override { return size_; }
    void run(int count, Job job, void* context) override;

    void plan_for(PlanOptions& how) const;
    /// Without OpenMP it is our own pool, with no more threads than PyTorch has.
    RunContext context() { return {.executor = threads_->uses_openmp() ? this : nullptr}; }

   private:
    const TorchThreads* threads_;
    int size_;
  };

  /// `library` is the path of one that PyTorch has loaded, and `size` its get_num_threads.
  TorchThreads(const nb::str& library, nb::object size);

  Team team() const;
  bool uses_openmp() const { return parallel_ != nullptr && thread_number_ != nullptr && thread_count_ != nullptr; }

 private:
  nb::object size_;
  void (*parallel_)(void (*)(void*), void*, unsigned, unsigned) = nullptr;
  int (*thread_number_)() = nullptr;
  int (*thread_count_)() = nullptr;
};

/// If that is what `backend` is.
std::optional<TorchThreads::Team> team_of(nb::handle backend);

void bind_torch_threads(nb::module_& module);

}  // namespace tilewright::python
