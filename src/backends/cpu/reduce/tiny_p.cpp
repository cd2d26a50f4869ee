#include "backends/cpu/reduce/tiny_p.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/lines/lists.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

template <class T>
class TinyP final : public Kernel {
 public:
  TinyP(const ReduceProblem& problem, const Target& target)
      : p_(problem.p.value_or(1)),
        floor_(problem.floor),
        origin_(problem.origin),
        lines_(volume(problem.kept)),
        length_(volume(problem.reduced)),
        starts_(problem.input, problem.kept, kIn),
        cells_({problem.input, problem.reduced, kIn}, sum_dtype(problem.input), target),
        results_({problem.output, problem.kept, kOut}, sum_dtype(problem.input), target),
        workers_(plan_workers(target, lines_, std::min(lines_ * length_, kMaxBytes / kCost) * kCost)) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, lines_, [&](int, int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const long double norm = norm_of(launch.input(0) + origin_ + starts_.offset(line));
        const auto result = static_cast<T>(norm < floor_ ? floor_ : norm);
        results_.write(reinterpret_cast<const std::byte*>(&result), {line, 1}, launch.output(0));
      }
    });
  }

  int threads() const override { return workers_; }

 private:
  // A power takes about as long as moving this many bytes in cache.
  static constexpr int64_t kCost = 4096;

  template <class Visit>
  void for_each_magnitude(const std::byte* line, Visit visit) const {
    std::array<T, 256> chunk;
    for (int64_t first = 0; first < length_; first += std::ssize(chunk)) {
      const int64_t count = std::min(std::ssize(chunk), length_ - first);
      cells_.read(line, {first, count}, reinterpret_cast<std::byte*>(chunk.data()));
      for (int64_t i = 0; i < count; ++i) visit(static_cast<long double>(std::abs(chunk[i])));
    }
  }

  long double norm_of(const std::byte* line) const {
    long double extreme = p_ > 0 ? 0 : std::numeric_limits<long double>::infinity();
    for_each_magnitude(line, [&](long double x) {
      if (std::isnan(x) || (p_ > 0 ? x > extreme : x < extreme)) extreme = x;
    });
    if (extreme == 0 || !std::isfinite(extreme)) return extreme;
    long double sum = 0;
    long double excess = 0;
    for_each_magnitude(line, [&](long double x) {
      const long double term = std::pow(x / extreme, p_) - excess;
      excess = (sum + term) - sum - term;
      sum += term;
    });
    return extreme * std::pow(sum, 1 / p_);
  }

  long double p_;
  double floor_;
  int64_t origin_;
  int64_t lines_;
  int64_t length_;
  Strided starts_;
  List cells_;
  List results_;
  int workers_;
};

}  // namespace

std::unique_ptr<Kernel> build_tiny_p(const ReduceProblem& problem, const Target& target) {
  if (problem.input == DType::f64) return std::make_unique<TinyP<double>>(problem, target);
  return std::make_unique<TinyP<float>>(problem, target);
}

}  // namespace tilewright::cpu
