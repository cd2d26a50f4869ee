// One call per operator: describe your memory, and Tilewright plans and runs.
#include <tilewright/tilewright.h>

#include <cstdint>
#include <iostream>
#include <vector>

namespace tw = tilewright;
using tw::DType;

namespace {

// Two rows of two RGB pixels become three planes.
bool image_to_planes() {
  const std::vector<std::uint8_t> pixels = {10, 20, 30, 11, 21, 31, 12, 22, 32, 13, 23, 33};
  std::vector<std::uint8_t> planes(pixels.size());
  tw::transpose({pixels.data(), {DType::u8, {2, 2, 3}}}, {planes.data(), {DType::u8, {3, 2, 2}}},
                {.perm = tw::Dims{2, 0, 1}});
  return planes == std::vector<std::uint8_t>{10, 11, 12, 13, 20, 21, 22, 23, 30, 31, 32, 33};
}

// Strides describe a slice or a flip without copying it: here, every other number from the last backwards.
bool repeat_a_strided_view() {
  const std::vector<float> numbers = {1, 2, 3, 4, 5};
  const tw::TensorView backwards{&numbers.back(), {DType::f32, {3}, {-2}}};
  std::vector<float> rows(6);
  tw::broadcast_to(backwards, {rows.data(), {DType::f32, {2, 3}}}, {.shape = {2, 3}});
  return rows == std::vector<float>{5, 3, 1, 5, 3, 1};
}

// A wrong call throws before it writes anything.
bool catch_a_mistake() {
  std::vector<float> scores = {1, 2, 3};
  const tw::TensorView view{scores.data(), {DType::f32, {3}}};
  try {
    tw::softmax(view, view, {.axis = 1});
  } catch (const tw::Error& error) {
    std::cout << "As expected: " << error.what() << '\n';
    return error.code() == tw::ErrorCode::invalid_argument && scores == std::vector<float>{1, 2, 3};
  }
  return false;
}

}  // namespace

int main() {
  const bool right = image_to_planes() && repeat_a_strided_view() && catch_a_mistake();
  std::cout << (right ? "All results are right.\n" : "A result is WRONG.\n");
  return right ? 0 : 1;
}
