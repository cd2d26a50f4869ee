#include "constant_weight.h"

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "gil.h"
#include "tilewright/device.h"
#include "tilewright/device_memory.h"
#include "tilewright/transpose.h"

namespace tilewright::python {
namespace {

/// Of the elements in row-major order.
std::size_t digest_of(const Operand& weight, void* stream) {
  // Opaque elements need no alignment.
  const TensorDesc given = TensorDesc::opaque(weight.desc.element_bytes(), weight.desc.shape, weight.desc.strides);
  const TensorDesc dense = TensorDesc::opaque(given.element_bytes(), given.shape);
  const auto bytes = static_cast<std::size_t>(dense.dense_bytes());
  const auto digest = [&](const void* data) {
    return std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
  };
  std::optional<WithoutGil> released;
  if (is_worth_releasing_gil(dense)) released.emplace();
  const bool is_on_cpu = weight.device.kind == DeviceKind::cpu;
  if (is_on_cpu && given == dense) return digest(weight.data);

  const TensorView source(static_cast<const void*>(weight.data), given, weight.device);
  const auto elements = std::make_unique_for_overwrite<std::byte[]>(bytes);
  if (is_on_cpu) {
    copy(source, {static_cast<void*>(elements.get()), dense});
  } else {
    const std::shared_ptr<std::byte[]> gathered = allocate_on(weight.device, bytes);
    copy(source, {static_cast<void*>(gathered.get()), dense, weight.device}, {.stream = stream});
    copy_to_host({elements.get(), bytes}, weight.device, gathered.get(), stream);
  }
  return digest(elements.get());
}

}  // namespace

ConstantWeight::ConstantWeight(const Operand& weight, void* stream)
    : dtype_(weight.dtype), shape_(weight.desc.shape), digest_(digest_of(weight, stream)) {}

void ConstantWeight::check(const Operand& weight, Argument argument, void* stream) const {
  if (weight.dtype != dtype_ || weight.desc.shape != shape_) {
    fail(weight.dtype == dtype_ ? PyExc_ValueError : PyExc_TypeError, argument,
         "is " + dtype_name(weight) + " " + to_string(weight.desc.shape) + ", but the plan was made for " +
             std::string(name_of(dtype_)) + " " + to_string(shape_));
  }
  if (digest_of(weight, stream) == digest_) return;
  fail(PyExc_ValueError, argument,
       "has other values than the constant weight that the plan packed; make a new plan, or one without "
       "constant_weight");
}

}  // namespace tilewright::python
