#pragma once

#include <string_view>

#include "tilewright/scalar.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// The bytes of one of `tensor`'s elements that holds `scalar`; none if they would all be zero. Throws, naming the
/// argument, if an integer type cannot hold it exactly or a real type would drop an imaginary part.
Scalar::Bytes to_element(std::string_view op, std::string_view name, const Scalar& scalar,
                         const TensorDesc& tensor);

}  // namespace tilewright
