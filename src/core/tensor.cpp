#include "tilewright/tensor.h"

#include <algorithm>

#include "core/fail.h"
#include "core/layout.h"

namespace tilewright {

void Dims::throw_too_long() {
  throw Error(ErrorCode::invalid_argument, concat("a tensor may have at most ", kMaxRank, " axes"));
}

std::string to_string(const Dims& dims) {
  return concat("(", join(dims, [](int64_t value) { return value; }), ")");
}

TensorDesc::TensorDesc(DType type, const Dims& lengths, const Dims& steps)
    : dtype(type), shape(lengths), strides(steps.empty() ? row_major_strides(lengths) : steps) {}

TensorDesc TensorDesc::opaque(int64_t element_bytes, const Dims& shape, const Dims& strides) {
  TensorDesc desc(DType::opaque, shape, strides);
  desc.opaque_bytes = element_bytes;
  return desc;
}

namespace {

int64_t size_or_throw(const Dims& shape, int64_t unit) {
  if (const auto size = dense_size(shape, unit)) return *size;
  throw Error(ErrorCode::invalid_argument, concat("shape ", shape, " has a negative length, or is too large"));
}

}  // namespace

int64_t TensorDesc::elements() const { return size_or_throw(shape, 1); }
int64_t TensorDesc::dense_bytes() const { return size_or_throw(shape, element_bytes()); }

bool operator==(const TensorDesc& a, const TensorDesc& b) noexcept {
  if (a.dtype != b.dtype || (a.dtype == DType::opaque && a.opaque_bytes != b.opaque_bytes)) return false;
  const std::size_t rank = a.rank();
  if (b.rank() != rank || a.strides.size() != b.strides.size()) return false;
  if (a.strides.size() != rank) return a.shape == b.shape && a.strides == b.strides;
  bool same_strides = true;
  bool empty = false;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
    empty |= a.shape[axis] == 0;
    same_strides &= a.shape[axis] == 1 || a.strides[axis] == b.strides[axis];
  }
  return same_strides || empty;
}

std::string to_string(const TensorDesc& desc) {
  std::string text = desc.dtype == DType::opaque ? concat("opaque[", desc.opaque_bytes, "]") : concat(desc.dtype);
  text += concat(" ", desc.shape);
  if (desc != dense_like(desc, desc.shape)) text += concat(" with strides ", desc.strides);
  return text;
}

}  // namespace tilewright
