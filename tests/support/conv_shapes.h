// Random convolutions, for the tests of every direction and back end.
#pragma once

#include "support/calls.h"

namespace tilewright::testing {

enum class Direction : std::uint8_t { forward, transposed, input_grad, weight_grad };

/// A convolution's shapes, as conv sees them.
struct Shapes {
  Dims cells;
  Dims windows;
  Dims weight;
  ConvOptions options;
  Dims output_padding;

  ConvTransposeOptions transposed() const {
    return {options.stride,     options.padding,   output_padding, options.dilation, options.groups,
            options.activation, options.precision, options.layout, options.epilogue};
  }
  template <class Options>
  Options gradient(const Dims& shape) const {
    return {shape,          options.stride,    options.padding, options.dilation,
            options.groups, options.precision, options.layout};
  }
  std::int64_t channels_of(const Dims& shape) const {
    return shape[options.layout == Layout::channels_last ? shape.size() - 1 : 1];
  }
};

/// Small enough for the reference to be quick.
Shapes random_shapes(Random& random);

/// Any but the weight's gradient.
Direction random_direction(Random& random);

/// With any strides.
TensorDesc random_desc(Random& random, DType dtype, const Dims& shape);

/// A third input is the bias.
OperatorCall::PlanFor planner(Direction direction, const Shapes& shapes);

}  // namespace tilewright::testing
