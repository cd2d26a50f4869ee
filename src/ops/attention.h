#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ops/arguments.h"
#include "plan/signature.h"
#include "tilewright/attention.h"

namespace tilewright {

/// For each head, out = softmax(scale q k^T + mask) v, where all five are matrices. Strides are in bytes.
struct AttentionProblem {
  /// The tensors. The first four are the inputs, in their order.
  enum Operand : std::uint8_t { q, k, v, mask, out };
  static constexpr std::size_t kOperands = 5;
  using PerOperand = std::array<int64_t, kOperands>;

  /// One of the axes before the matrices' two.
  struct HeadAxis {
    int64_t length = 1;
    PerOperand stride{};
    PerOperand repeat{1, 1, 1, 1, 1};  ///< An operand takes one step for that many along the axis.
  };

  DType dtype = DType::f32;
  std::optional<DType> mask_type;
  bool is_causal = false;
  double scale = 1;

  int64_t queries = 0;
  int64_t keys = 0;  ///< Without those that are beyond every query of a causal problem. It may be 0.
  int64_t key_width = 0;
  int64_t value_width = 0;
  PerOperand row_stride{};
  PerOperand column_stride{};

  /// Outermost first. The last is the group: heads that share one k and one v. Its length may be 1.
  std::vector<HeadAxis> head_axes;

  const HeadAxis& group() const { return head_axes.back(); }
  int64_t heads() const;
  /// Where a head's matrices start, given its number in the order of `head_axes`.
  PerOperand origin_of(int64_t head) const;
};

std::string to_string(const AttentionProblem& problem);

namespace ops {

Operation<AttentionProblem> attention(OutputStrides strides, const TensorDesc& q, const TensorDesc& k,
                                      const TensorDesc& v, const std::optional<TensorDesc>& mask,
                                      const AttentionOptions& options);

}  // namespace ops
}  // namespace tilewright
