#include "ops/matmul.h"

#include <algorithm>

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/expr.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

/// A constant `b` is held as a copy of all the memory that it spans, so its strides stay the same.
class MatmulLoops final : public Kernel {
 public:
  MatmulLoops(MatmulProblem problem, const Target& /*target*/) : problem_(std::move(problem)) {
    if (problem_.k.length == 0) return;
    Axes axes = problem_.batch;
    axes.insert(axes.end(), {problem_.k, problem_.n});
    span_.end = size_of(problem_.dtype);
    for (const Axis& axis : axes) {
      const int64_t reach = (axis.length - 1) * axis.stride[kIn2];
      (reach < 0 ? span_.begin : span_.end) += reach;
    }
  }

  int64_t packed_bytes() const override { return span_.end - span_.begin; }

  void pack(const std::byte* weight, std::byte* packed, const Launch& /*launch*/) const override {
    std::copy(weight + span_.begin, weight + span_.end, packed);
  }

  void run(const Launch& launch) const override {
    const std::byte* const b = launch.packed - span_.begin;
    const EpilogueEvaluator finish(problem_.epilogue, launch);
    int64_t index = 0;
    for_each_cell(problem_.batch, [&](const Offsets& start) {
      for (int64_t row = 0; row < problem_.m.length; ++row) {
        for (int64_t column = 0; column < problem_.n.length; ++column) {
          const Offsets at = advanced(advanced(start, problem_.m.stride, row), problem_.n.stride, column);
          const long double sum = dot(launch.input(0), b, at) + bias(launch, column);
          write_element(problem_.dtype, launch.output(0) + at[kOut], {finish(sum, index++)});
        }
      }
    });
  }

 private:
  long double dot(const std::byte* a, const std::byte* b, const Offsets& first) const {
    Sum sum;
    for (int64_t term = 0; term < problem_.k.length; ++term) {
      const Offsets at = advanced(first, problem_.k.stride, term);
      sum.add(read_element(problem_.dtype, a + at[kIn]).real * read_element(problem_.dtype, b + at[kIn2]).real);
    }
    return sum.total();
  }

  long double bias(const Launch& launch, int64_t column) const {
    if (!problem_.bias) return 0;
    const std::byte* const entries = launch.input(problem_.bias_input(launch.inputs.size()));
    return read_element(problem_.bias->dtype, entries + column * problem_.bias->stride).real;
  }

  MatmulProblem problem_;
  ByteRange span_;
};

}  // namespace

template <>
Strategies<MatmulProblem> strategies() {
  static constexpr std::array<Strategy<MatmulProblem>, 1> kOnly{{
      {"loops", takes_anything<MatmulProblem>, build_as<MatmulLoops, MatmulProblem>},
  }};
  return kOnly;
}

}  // namespace tilewright::reference
