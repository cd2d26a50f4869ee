#include "ops/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

/// One line along the axis. Sums are long doubles, so that they are a reference for f64 too.
class Line {
 public:
  Line(const SoftmaxProblem& problem, const Launch& launch, const Offsets& start)
      : problem_(problem), launch_(launch), start_(start) {}

  double x(int64_t i) const { return read(kIn, i); }
  double grad(int64_t i) const { return read(kIn2, i); }

  template <class Term>
  long double sum(Term term) const {
    Sum sum;
    for (int64_t i = 0; i < problem_.axis.length; ++i) sum.add(term(i));
    return sum.total();
  }

  template <class Result>
  void write(Result result) const {
    for (int64_t i = 0; i < problem_.axis.length; ++i) {
      write_element(problem_.output, launch_.output(0) + offset(kOut, i), {result(i)});
    }
  }

 private:
  int64_t offset(std::size_t operand, int64_t i) const {
    return start_[operand] + i * problem_.axis.stride[operand];
  }
  double read(std::size_t operand, int64_t i) const {
    return static_cast<double>(
        read_element(problem_.input, launch_.input(operand - kIn) + offset(operand, i)).real);
  }

  const SoftmaxProblem& problem_;
  const Launch& launch_;
  Offsets start_;
};

void forward(const SoftmaxProblem& problem, const Line& line) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  double max = kMasked;
  bool all_masked = true;
  for (int64_t i = 0; i < problem.axis.length; ++i) {
    max = std::max(max, line.x(i));
    all_masked &= line.x(i) == kMasked;
  }
  const long double sum = line.sum([&](int64_t i) { return std::exp(line.x(i) - max); });
  if (problem.kind == SoftmaxKind::log_softmax) {
    const long double log_sum = std::log(sum);
    line.write([&](int64_t i) { return line.x(i) - max - log_sum; });
  } else if (all_masked && problem.masked == Masked::zero) {
    line.write([](int64_t) { return 0.0L; });
  } else {
    line.write([&](int64_t i) { return std::exp(line.x(i) - max) / sum; });
  }
}

void backward(const SoftmaxProblem& problem, const Line& line) {
  if (problem.kind == SoftmaxKind::softmax_grad) {
    const long double sum = line.sum([&](int64_t i) { return static_cast<long double>(line.x(i)) * line.grad(i); });
    line.write([&](int64_t i) { return line.x(i) * (line.grad(i) - sum); });
  } else {
    const long double sum = line.sum([&](int64_t i) { return line.grad(i); });
    line.write([&](int64_t i) { return line.grad(i) - std::exp(line.x(i)) * sum; });
  }
}

}  // namespace

template <>
void evaluate(const SoftmaxProblem& problem, const Launch& launch) {
  for_each_cell(problem.batch, [&](const Offsets& start) {
    (problem.is_gradient() ? backward : forward)(problem, Line(problem, launch, start));
  });
}

}  // namespace tilewright::reference
