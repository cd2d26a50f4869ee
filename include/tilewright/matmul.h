#pragma once

#include <optional>
#include <span>

#include "tilewright/activation.h"
#include "tilewright/epilogue.h"
#include "tilewright/plan.h"

namespace tilewright {

struct MatmulOptions {
  Activation activation{};
  Epilogue epilogue{};
};

/// epilogue(activation(a b + bias)), by NumPy's rules: the last two axes are the matrices, and the others are
/// broadcast. An `a` of one axis is a row, a `b` of one axis is a column, and the result lacks that axis.
///
/// `a` and `b` have one type: f16, bf16, f32 or f64. The bias has that type or the type of the sums, and is
/// broadcast to the result, which is dense and row-major by default. Plan::with_constant_weight packs `b` once.
Plan plan_matmul(const TensorDesc& a, const TensorDesc& b, const std::optional<TensorDesc>& bias,
                 const MatmulOptions& options = {}, const PlanOptions& how = {});
void matmul(const TensorView& a, const TensorView& b, const std::optional<TensorView>& bias, const TensorView& y,
            const MatmulOptions& options = {}, const RunContext& context = {});
/// With the operands of options.epilogue.
void matmul(const TensorView& a, const TensorView& b, const std::optional<TensorView>& bias,
            std::span<const TensorView> operands, const TensorView& y, const MatmulOptions& options,
            const RunContext& context = {});

}  // namespace tilewright
