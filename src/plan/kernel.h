#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/integers.h"
#include "tilewright/plan.h"

namespace tilewright {

/// The workspace that a kernel gets starts on such a boundary.
inline constexpr int64_t kWorkspaceAlignment = 64;

/// One run's pointers, already checked against the plan.
struct Launch {
  std::span<const TensorView> inputs;
  std::span<const TensorView> outputs;
  std::byte* workspace = nullptr;
  void* stream = nullptr;
  Executor* executor = nullptr;
  Simulation* simulation = nullptr;
  const std::byte* packed = nullptr;  ///< What Kernel::pack made. The weight itself may not be among the inputs.
  StepObserver* observer = nullptr;

  const std::byte* input(std::size_t index) const { return static_cast<const std::byte*>(inputs[index].data()); }
  std::byte* output(std::size_t index) const {
    return static_cast<std::byte*>(const_cast<void*>(outputs[index].data()));
  }
};

template <class T>
int64_t bytes_held(const std::vector<T>& table) {
  return static_cast<int64_t>(table.capacity() * sizeof(T));
}

using Tiling = std::vector<Explanation::Figure>;

/// What a strategy makes of a Problem: the tiling, and the code that executes it. Immutable once built.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Neither allocates nor throws, unless it runs on a simulator or finds an index out of range.
  virtual void run(const Launch& launch) const = 0;
  virtual int64_t workspace_bytes() const { return 0; }

  /// For an operator whose Signature allows a constant weight: puts the weight in the form that `run` reads. That
  /// form is aligned as the workspace is. The launch offers the workspace, but no tensors.
  virtual void pack(const std::byte* /*weight*/, std::byte* /*packed*/, const Launch& /*launch*/) const {}
  virtual int64_t packed_bytes() const { return 0; }
  /// Whether `run` can also read the weight where it lies. Then, unless the plan holds a constant weight, `pack` is
  /// not called, the workspace has no room for its result, and Launch::packed is null.
  virtual bool reads_unpacked_weight() const { return false; }
  /// If not, `pack` does no more than copy the weight, and a graph that can keep the weight itself reads that.
  virtual bool packing_pays() const { return true; }
  /// A kernel that gives the same bits, and is faster if its weight is packed only once; or null.
  virtual std::unique_ptr<Kernel> for_constant_weight() const { return nullptr; }
  /// Names the form that `pack` writes, so that plans for other shapes can share one packed weight. Two kernels of
  /// one operator must write the same bytes if they agree in this, in the weight, the options and the instruction
  /// set. It is empty for a form that cannot be shared.
  virtual std::string packed_form() const { return {}; }

  /// Whether the first output may be the very same view as an epilogue's last operand, although the Signature
  /// refuses that. Only a graph, which knows its kernels, makes use of it.
  virtual bool may_overwrite_last_operand() const { return false; }

  /// What it holds, if that can be more than some tens of KiB.
  virtual int64_t table_bytes() const { return 0; }

  virtual int threads() const { return 1; }
  virtual Tiling tiling() const { return {}; }
};

}  // namespace tilewright
