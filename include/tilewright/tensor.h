#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "tilewright/dims.h"
#include "tilewright/dtype.h"

namespace tilewright {

/// Everything about a tensor but where it is. Operators check it when they plan.
struct TensorDesc {
  DType dtype = DType::f32;
  Dims shape;
  Dims strides;                   ///< In elements. An input's may be zero or negative.
  std::int64_t opaque_bytes = 0;  ///< The element size, when dtype is opaque.

  TensorDesc() = default;
  /// Dense and row-major if the strides are left out.
  TensorDesc(DType type, const Dims& lengths, const Dims& steps = {});
  /// Elements of any size, for the operators that only move data.
  static TensorDesc opaque(std::int64_t element_bytes, const Dims& shape, const Dims& strides = {});

  std::size_t rank() const noexcept { return shape.size(); }
  std::int64_t element_bytes() const { return dtype == DType::opaque ? opaque_bytes : size_of(dtype); }
  /// The product of the shape. Throws if that overflows or a length is negative.
  std::int64_t elements() const;
  /// The memory that a dense tensor of this type and shape takes. Throws likewise.
  std::int64_t dense_bytes() const;

  /// Equal types, shapes and strides, apart from strides that are never used (those of an axis of length 1,
  /// and all of an empty tensor's).
  friend bool operator==(const TensorDesc& a, const TensorDesc& b) noexcept;
};

/// "float32 (2, 3)", with the strides if they are not dense and row-major.
std::string to_string(const TensorDesc& desc);

enum class DeviceKind : std::uint8_t { cpu, cuda };

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;
  friend bool operator==(const Device&, const Device&) = default;
};

/// A borrowed tensor. `data` is the address of element (0, ..., 0), aligned as its element type is in C++.
/// A view of const memory can only be an input.
class TensorView {
 public:
  TensorView(void* data, const TensorDesc& desc, Device device = {}) noexcept
      : data_(data), desc_(desc), device_(device), writable_(true) {}
  TensorView(const void* data, const TensorDesc& desc, Device device = {}) noexcept
      : data_(data), desc_(desc), device_(device), writable_(false) {}
  /// For an empty tensor.
  TensorView(std::nullptr_t, const TensorDesc& desc, Device device = {}) noexcept
      : TensorView(static_cast<void*>(nullptr), desc, device) {}

  const void* data() const noexcept { return data_; }
  const TensorDesc& desc() const noexcept { return desc_; }
  Device device() const noexcept { return device_; }
  bool writable() const noexcept { return writable_; }

 private:
  const void* data_;
  TensorDesc desc_;
  Device device_;
  bool writable_;
};

}  // namespace tilewright
