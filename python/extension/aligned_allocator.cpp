#include "aligned_allocator.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "numpy_api.h"

namespace tilewright::python {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr const char* kCapsuleName = "mem_handler";

/// Lies just before the aligned data.
struct Header {
  void* block;
  std::size_t data_bytes;
};

constexpr std::size_t kSlack = sizeof(Header) + kAlignment;
constexpr std::size_t kMostBytes = std::numeric_limits<std::size_t>::max() - kSlack;

Header& header_of(void* data) { return static_cast<Header*>(data)[-1]; }

// Each function's context is NumPy's default allocator.
const PyDataMemAllocator& inner(void* context) { return *static_cast<const PyDataMemAllocator*>(context); }

void* aligned_start(void* block) {
  const std::size_t excess = (reinterpret_cast<std::uintptr_t>(block) + kSlack) % kAlignment;
  return static_cast<std::byte*>(block) + kSlack - excess;
}

void* align_within(void* block, std::size_t data_bytes) {
  if (block == nullptr) return nullptr;
  void* data = aligned_start(block);
  header_of(data) = {block, data_bytes};
  return data;
}

void* allocate(void* context, std::size_t bytes) {
  if (bytes > kMostBytes) return nullptr;
  return align_within(inner(context).malloc(inner(context).ctx, bytes + kSlack), bytes);
}

void* allocate_zeroed(void* context, std::size_t count, std::size_t element_bytes) {
  if (element_bytes != 0 && count > kMostBytes / element_bytes) return nullptr;
  const std::size_t bytes = count * element_bytes;
  return align_within(inner(context).calloc(inner(context).ctx, bytes + kSlack, 1), bytes);
}

void release(void* context, void* data, std::size_t /*bytes*/) {
  if (data == nullptr) return;
  const Header header = header_of(data);
  inner(context).free(inner(context).ctx, header.block, header.data_bytes + kSlack);
}

// NumPy may call this one without the GIL, which its default malloc and free need but its realloc does not.
void* reallocate(void* context, void* data, std::size_t bytes) {
  if (bytes > kMostBytes) return nullptr;
  const Header old = data != nullptr ? header_of(data) : Header{};
  const std::ptrdiff_t old_offset = static_cast<std::byte*>(data) - static_cast<std::byte*>(old.block);
  auto* block = static_cast<std::byte*>(inner(context).realloc(inner(context).ctx, old.block, bytes + kSlack));
  if (block == nullptr) return nullptr;
  std::memmove(aligned_start(block), block + old_offset, std::min(bytes, old.data_bytes));
  return align_within(block, bytes);
}

PyObject* make_handler() {
  auto* standard = static_cast<PyDataMem_Handler*>(PyCapsule_GetPointer(PyDataMem_DefaultHandler, kCapsuleName));
  if (standard == nullptr) throw nb::python_error();
  static PyDataMem_Handler handler = {
      "tilewright_aligned", 1, {&standard->allocator, allocate, allocate_zeroed, reallocate, release}};
  return checked(PyCapsule_New(&handler, kCapsuleName, nullptr)).release().ptr();
}

}  // namespace

AlignedNumpyAllocations::AlignedNumpyAllocations() {
  static PyObject* handler = nullptr;
  if (handler == nullptr) handler = make_handler();
  if (checked(PyDataMem_GetHandler()).is(PyDataMem_DefaultHandler)) {
    replaced_ = checked(PyDataMem_SetHandler(handler));
  }
}

AlignedNumpyAllocations::~AlignedNumpyAllocations() {
  if (replaced_) Py_XDECREF(PyDataMem_SetHandler(replaced_.ptr()));
}

}  // namespace tilewright::python
