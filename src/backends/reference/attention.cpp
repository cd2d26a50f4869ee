#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/strategies.h"

namespace tilewright::reference {
namespace {

using enum AttentionProblem::Operand;

constexpr long double kHidden = -std::numeric_limits<long double>::infinity();

/// One query of one head.
class Query {
 public:
  Query(const AttentionProblem& problem, const Launch& launch, int64_t head, int64_t query)
      : problem_(problem), launch_(launch), origin_(problem.origin_of(head)), query_(query) {}

  void attend() const {
    long double max = kHidden;
    for (int64_t key = 0; key < problem_.keys; ++key) max = std::max(max, score(key));
    // A run may not allocate, so the scores are not kept: they are worked out again for every few columns.
    constexpr int64_t kColumns = 32;
    for (int64_t first = 0; first < problem_.value_width; first += kColumns) {
      const int64_t columns = std::min(kColumns, problem_.value_width - first);
      Sum weights;
      std::array<Sum, kColumns> sums;
      for (int64_t key = 0; key < problem_.keys; ++key) {
        const long double own = score(key);
        if (own == kHidden) continue;
        const long double weight = std::exp(own - max);
        weights.add(weight);
        for (int64_t i = 0; i < columns; ++i) sums[i].add(weight * read(v, key, first + i));
      }
      for (int64_t i = 0; i < columns; ++i) {
        write_element(problem_.dtype, launch_.output(0) + offset(out, query_, first + i),
                      {weights.total() == 0 ? 0 : sums[i].total() / weights.total()});
      }
    }
  }

 private:
  long double score(int64_t key) const {
    long double bias = 0;
    if (problem_.mask_type) {
      bias = read_element(*problem_.mask_type, launch_.input(mask) + offset(mask, query_, key)).real;
      if (problem_.mask_type == DType::boolean) bias = bias != 0 ? 0 : kHidden;
    }
    if (bias == kHidden || (problem_.is_causal && key > query_)) return kHidden;
    long double product = 0;
    for (int64_t i = 0; i < problem_.key_width; ++i) product += read(q, query_, i) * read(k, key, i);
    return product * problem_.scale + bias;
  }

  int64_t offset(AttentionProblem::Operand operand, int64_t row, int64_t column) const {
    return origin_[operand] + row * problem_.row_stride[operand] + column * problem_.column_stride[operand];
  }
  long double read(AttentionProblem::Operand operand, int64_t row, int64_t column) const {
    return read_element(problem_.dtype, launch_.input(operand) + offset(operand, row, column)).real;
  }

  const AttentionProblem& problem_;
  const Launch& launch_;
  AttentionProblem::PerOperand origin_;
  int64_t query_;
};

}  // namespace

template <>
void evaluate(const AttentionProblem& problem, const Launch& launch) {
  for (int64_t head = 0; head < problem.heads(); ++head) {
    for (int64_t query = 0; query < problem.queries; ++query) Query(problem, launch, head, query).attend();
  }
}

}  // namespace tilewright::reference
