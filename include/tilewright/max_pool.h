// Max pooling over one to three spatial axes. Padding never wins. The first of tied cells wins, in row-major order;
// a NaN beats everything, and the last NaN wins. A window that misses the input gives the type's lowest value, the
// index -1 and no gradient. Results keep the memory order of the first input by default.
#pragma once

#include <cstdint>

#include "tilewright/plan.h"
#include "tilewright/window.h"

namespace tilewright {

/// What an index counts cells within, row-major over the shape as its Layout orders it.
enum class IndexBase : std::uint8_t {
  plane,  ///< The spatial axes, as in PyTorch.
  image,  ///< Those and the channels, as in TensorFlow.
  batch,  ///< The whole tensor.
};

// In all three, `kernel`, `stride` and `dilation` have one entry per spatial axis, or one for them all.

struct MaxPoolOptions {
  Dims kernel{};
  Dims stride{};  ///< By default, the kernel.
  Padding padding{};
  Dims dilation{1};
  bool ceil_mode = false;  ///< Keeps a last window that overhangs the padding, unless it starts beyond the input.
  Layout layout = Layout::channels_first;
  bool return_indices = false;     ///< Gives the plan a second output.
  DType index_dtype = DType::i64;  ///< Or i32.
  IndexBase index_base = IndexBase::plane;
};

struct MaxPoolGradOptions {
  Dims kernel{};
  Dims stride{};
  Padding padding{};
  Dims dilation{1};
  bool ceil_mode = false;
  Layout layout = Layout::channels_first;
};

struct MaxPoolGradWithArgmaxOptions {
  Dims input_shape{};
  Dims kernel{};
  Dims stride{};
  Padding padding{};
  Dims dilation{1};
  bool ceil_mode = false;
  Layout layout = Layout::channels_first;
  IndexBase index_base = IndexBase::plane;
};

/// Takes f16, bf16, f32, f64 and the integers.
Plan plan_max_pool(const TensorDesc& x, const MaxPoolOptions& options, const PlanOptions& how = {});
void max_pool(const TensorView& x, const TensorView& y, const MaxPoolOptions& options,
              const RunContext& context = {});
/// Here `indices` stands for the options return_indices and index_dtype.
void max_pool(const TensorView& x, const TensorView& y, const TensorView& indices, const MaxPoolOptions& options,
              const RunContext& context = {});

/// Finds the winners in `x` again, and gives each the sum of `grad` over the windows that it won. Takes f16, bf16,
/// f32 and f64; sums in f32 (or f64) without stalling, and rounds once.
Plan plan_max_pool_grad(const TensorDesc& x, const TensorDesc& grad, const MaxPoolGradOptions& options,
                        const PlanOptions& how = {});
void max_pool_grad(const TensorView& x, const TensorView& grad, const TensorView& dx,
                   const MaxPoolGradOptions& options, const RunContext& context = {});

/// The same from the i32 or i64 indices that max_pool returned. An index outside its plane is ignored; whether one
/// inside the plane but outside its window counts is unspecified.
Plan plan_max_pool_grad_with_argmax(const TensorDesc& grad, const TensorDesc& indices,
                                    const MaxPoolGradWithArgmaxOptions& options, const PlanOptions& how = {});
void max_pool_grad_with_argmax(const TensorView& grad, const TensorView& indices, const TensorView& dx,
                               const MaxPoolGradWithArgmaxOptions& options, const RunContext& context = {});

}  // namespace tilewright
