#include "backends/cpu/reduce/tiny_p.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/lines/lists.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/reduce/kernels.h"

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
        extremes_(kernels_for<ReduceKernels>(target).reducer(p_ > 0 ? Term::largest : Term::smallest, DType::f64,
                                                             LinesAs::rows)),
        powers_(kernels_for<ReduceKernels>(target).reducer(Term::power, DType::f64, LinesAs::rows)),
        workers_(plan_workers(target, lines_, std::min(lines_ * length_, kMaxBytes / kCost) * kCost)) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, lines_, [&](int, int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const Wider norm = norm_of(launch.input(0) + origin_ + starts_.offset(line));
        const auto result = static_cast<T>(norm < floor_ ? floor_ : norm);
        results_.write(reinterpret_cast<const std::byte*>(&result), {line, 1}, launch.output(0));
      }
    });
  }

  int threads() const override { return workers_; }

 private:
  static constexpr bool kScalar = std::is_same_v<T, double>;
  using Wider = std::conditional_t<kScalar, long double, double>;

  // A power takes about as long as moving this many bytes in cache.
  static constexpr int64_t kCost = kScalar ? 4096 : 128;
  static constexpr int64_t kChunk = 512;
  /// The doubles in the widest vector, which kernels may read or write past an array.
  static constexpr std::size_t kSpare = 8;

  template <class Visit>
  void for_each_chunk(const std::byte* line, Visit visit) const {
    std::array<T, kChunk> cells;
    std::array<double, kChunk + kSpare> doubles;
    for (int64_t first = 0; first < length_; first += kChunk) {
      const int64_t count = std::min(kChunk, length_ - first);
      cells_.read(line, {first, count}, reinterpret_cast<std::byte*>(cells.data()));
      std::fill_n(std::copy_n(cells.begin(), count, doubles.begin()), kSpare, 0);
      visit(std::span(doubles.data(), count));
    }
  }

  /// As a tile of one row.
  double reduced(const Reducer& reducer, std::span<double> chunk, double factor = 0) const {
    LineTile tile{.count = 1, .length = std::ssize(chunk), .chain = kChunk, .long_row = kChunk, .factors = {}};
    tile.data[kIn] = reinterpret_cast<std::byte*>(chunk.data());
    tile.factors = {p_, {reinterpret_cast<std::byte*>(&factor)}};
    std::array<double, kSpare> total{};
    reducer.run(tile, {reinterpret_cast<std::byte*>(total.data())});
    return total[0];
  }

  Wider norm_of(const std::byte* line) const {
    double extreme = p_ > 0 ? 0 : std::numeric_limits<double>::infinity();
    for_each_chunk(line, [&](std::span<double> chunk) {
      const double x = reduced(extremes_, chunk);
      if (std::isnan(x) || (p_ > 0 ? x > extreme : x < extreme)) extreme = x;
    });
    if (extreme == 0 || !std::isfinite(extreme)) return extreme;
    Wider sum = 0;
    Wider excess = 0;
    const auto add = [&](Wider power) {
      const Wider term = power - excess;
      excess = (sum + term) - sum - term;
      sum += term;
    };
    for_each_chunk(line, [&](std::span<double> chunk) {
      if constexpr (kScalar) {
        for (const Wider x : chunk) add(std::pow(std::abs(x) / extreme, Wider{p_}));
      } else {
        add(reduced(powers_, chunk, extreme));
      }
    });
    return extreme * std::pow(sum, 1 / Wider{p_});
  }

  double p_;
  double floor_;
  int64_t origin_;
  int64_t lines_;
  int64_t length_;
  Strided starts_;
  List cells_;
  List results_;
  Reducer extremes_;
  Reducer powers_;
  int workers_;
};

}  // namespace

std::unique_ptr<Kernel> build_tiny_p(const ReduceProblem& problem, const Target& target) {
  if (problem.input == DType::f64) return std::make_unique<TinyP<double>>(problem, target);
  return std::make_unique<TinyP<float>>(problem, target);
}

}  // namespace tilewright::cpu
