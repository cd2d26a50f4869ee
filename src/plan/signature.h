#pragma once

#include <string_view>
#include <vector>

#include "core/layout.h"

namespace tilewright {

/// The tensors on one side of an operator, with what a run needs to check them quickly.
struct Operands {
  struct Facts {
    std::string_view name;
    ByteRange range;
    int64_t alignment = 1;
  };

  std::vector<TensorDesc> descs;
  std::vector<Facts> facts;
};

/// The place among the inputs of a weight that a plan can hold.
inline constexpr std::size_t kWeightInput = 1;

/// An operator call in the caller's terms. Every tensor in it has been checked.
class Signature {
 public:
  /// `op` and the operands' names must outlive the plan: they are literals.
  Signature(std::string_view op, std::span<const Dims> output_strides) : op_(op), output_strides_(output_strides) {}

  /// Throws unless the description is sound: a known type, no negative length, sizes that do not overflow.
  void add_input(std::string_view name, const TensorDesc& desc);

  /// Adds an output as inferred, but with the caller's strides if there are any. Returns it so.
  TensorDesc add_output(std::string_view name, TensorDesc desc);

  /// Lets the first output be the very same view as one of the first few inputs.
  void allow_in_place(std::size_t inputs) { in_place_inputs_ = inputs; }
  std::size_t in_place_inputs() const { return in_place_inputs_; }

  /// Lets each output be the very same view as the input in its place.
  void allow_each_in_place() { each_in_place_ = true; }

  /// Says that the input kWeightInput reaches the kernel only through Kernel::pack.
  void allow_constant_weight() { packs_weight_ = true; }
  bool packs_weight() const { return packs_weight_; }
  /// Throws unless the view is the weight that was planned for.
  Signature without_weight(const TensorView& weight, std::span<const std::byte> workspace) const;

  /// Ends the description: the caller's strides are no longer referred to.
  void finish();

  /// Throws unless the views are what was planned for, and are safe to run on.
  void check(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
             std::span<const std::byte> workspace) const;

  std::string_view op() const { return op_; }
  const Operands& inputs() const { return inputs_; }
  const Operands& outputs() const { return outputs_; }
  bool has_work() const;

 private:
  void add(Operands& side, std::string_view name, const TensorDesc& desc);
  void check_side(const Operands& side, std::span<const TensorView> views, std::string_view kind,
                  std::span<const std::byte> workspace) const;

  std::string_view op_;
  std::span<const Dims> output_strides_;
  Operands inputs_;
  Operands outputs_;
  std::size_t in_place_inputs_ = 0;
  bool each_in_place_ = false;
  bool packs_weight_ = false;
};

/// What src/ops makes of an operator's arguments. The problem means nothing unless the signature has work.
template <class Problem>
struct Operation {
  Signature signature;
  Problem problem{};
};

}  // namespace tilewright
