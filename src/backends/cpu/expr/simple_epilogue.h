#pragma once

#include <cstdint>

namespace tilewright::cpu {

/// An epilogue that a kernel can apply in its registers: perhaps the sum with a residual, and then one function.
/// With the function of the same name in simd/activations.h, that gives the bits that TileEpilogue::run gives.
struct SimpleEpilogue {
  enum class Function : std::uint8_t { none, relu, leaky_relu, clamp };

  bool adds_residual = false;
  Function function = Function::none;
  double slope = 0;  ///< Of leaky_relu.
  // Of clamp. Neither is NaN, and they are in order.
  double low = 0;
  double high = 0;
};

}  // namespace tilewright::cpu
