// What is behind the handles of tensors, scalars and arrays.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "aclnn/acl_meta.h"
#include "tilewright/dims.h"
#include "tilewright/dtype.h"

namespace tilewright::cann {

/// As the client gave it: the operators do the checking. The enumerations are numbers, for they may be any.
struct Tensor {
  static constexpr std::string_view kNoun = "tensor: it was never created, or has been destroyed";

  struct Description {
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
    int64_t offset;
    int type;
    int format;
    friend bool operator==(const Description&, const Description&) = default;
  };

  Description view;
  std::vector<int64_t> storage_shape;
  std::atomic<void*> data;
};

struct Number {
  static constexpr std::string_view kNoun = "scalar: it was never created, or has been destroyed";

  int type;
  alignas(double) std::array<std::byte, 16> bytes;
};

template <class T>
struct Array {
  static constexpr std::string_view kNoun = "array of this type: it was never created, or has been destroyed";

  std::vector<T> values;
};

// These read an operator's argument, and refuse one that is null or stale.

Dims read_ints(std::string_view name, const aclIntArray* array);
/// Also refuses a length that is not listed.
Dims read_ints(std::string_view name, const aclIntArray* array, std::initializer_list<std::size_t> lengths);
/// Which of three gradients are wanted.
std::array<bool, 3> read_output_mask(const aclBoolArray* mask);
/// The scalar cast to one element of `dtype`.
std::vector<std::byte> read_element(std::string_view name, const aclScalar* scalar, DType dtype);
double read_double(std::string_view name, const aclScalar* scalar);

}  // namespace tilewright::cann
