// A program that has threads of its own lends them to Tilewright, so that two pools do not fight for the cores.
#include <tilewright/tilewright.h>

#include <cstdint>
#include <iostream>
#include <numeric>
#include <thread>
#include <vector>

namespace tw = tilewright;

namespace {

// Starts a thread per job, to stay short. Yours would call tbb::parallel_for, OpenMP or your engine's pool.
class HostThreads : public tw::Executor {
 public:
  int concurrency() const override { return 4; }

  void run(int count, Job job, void* context) override {
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (int index = 0; index < count; ++index) threads.emplace_back(job, context, index);
    for (std::thread& thread : threads) thread.join();
    jobs_ += count;
  }

  int jobs() const { return jobs_; }

 private:
  int jobs_ = 0;
};

}  // namespace

int main() {
  constexpr std::int64_t kRows = 1000;
  constexpr std::int64_t kColumns = 2000;
  HostThreads executor;

  // A plan never uses more threads than its target has cores.
  tw::Target target = tw::host_target();
  target.cores = executor.concurrency();
  const tw::Plan plan =
      tw::plan_transpose({tw::DType::i32, {kRows, kColumns}}, {}, {.target = target, .start_threads = false});

  std::vector<std::int32_t> x(kRows * kColumns);
  std::vector<std::int32_t> y(x.size());
  std::iota(x.begin(), x.end(), 0);
  plan.run({{x.data(), plan.inputs()[0]}}, {{y.data(), plan.outputs()[0]}}, {.executor = &executor});

  std::int64_t wrong = 0;
  for (std::int64_t row = 0; row < kRows; ++row) {
    for (std::int64_t column = 0; column < kColumns; ++column) {
      if (y[column * kRows + row] != x[row * kColumns + column]) ++wrong;
    }
  }
  std::cout << "The host's threads ran " << executor.jobs() << " jobs; " << wrong << " elements are wrong.\n";
  return wrong == 0 ? 0 : 1;
}
