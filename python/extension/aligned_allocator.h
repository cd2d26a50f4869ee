#pragma once

#include "errors.h"

namespace tilewright::python {

/// While one lives, the arrays that NumPy allocates on this thread start on a cache line, so that kernels can
/// stream whole lines into them. The memory still comes from NumPy's allocator, which asks for huge pages, and,
/// unlike a slice of a longer array, the result owns its data. A program's own allocator is left in place.
class AlignedNumpyAllocations {
 public:
  AlignedNumpyAllocations();
  ~AlignedNumpyAllocations();
  AlignedNumpyAllocations(const AlignedNumpyAllocations&) = delete;
  AlignedNumpyAllocations& operator=(const AlignedNumpyAllocations&) = delete;

 private:
  nb::object replaced_;
};

}  // namespace tilewright::python
