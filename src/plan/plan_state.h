#pragma once

#include <functional>
#include <memory>
#include <string>

#include "plan/accelerator.h"
#include "plan/bank.h"
#include "plan/kernel.h"
#include "plan/signature.h"

namespace tilewright::detail {

/// What the tuner needs to make other kernels for a plan's Problem.
struct Tunable {
  BankKey key;
  /// Null if there is no such strategy, or it does not apply.
  std::function<std::unique_ptr<Kernel>(const Choice&)> build;
};

struct PlanState {
  Signature signature;
  Backend backend = Backend::cpu;
  Target target{};
  bool runs_here = true;
  const Accelerator* accelerator = nullptr;  ///< Whose memory the kernel works on, if not the host's.
  std::string why_no_accelerator{};
  std::string strategy = "empty";
  std::shared_ptr<const Tunable> tunable{};  ///< Only of an operator on the CPU whose strategy is not forced.
  bool is_tuned = false;
  std::string tuning{};                    ///< What the bank had for it, if anything.
  std::shared_ptr<const Kernel> kernel{};  ///< Null if there is nothing to write.
  int64_t workspace_bytes = 0;
  Explanation explanation{};
  std::shared_ptr<std::byte[]> held{};  ///< A constant weight, packed, from the first aligned address on.
  bool packs_in_each_run = false;

  /// Runs the kernel, with no checks. `packed_weight` is null, or the `held` of this plan or of one that packs
  /// alike; the weight is then not among the inputs.
  void launch(Launch checked, std::byte* packed_weight) const;

  /// A workspace has room to align it, the kernel's part, and any weight that each run packs.
  int64_t packed_offset() const { return round_up(kernel->workspace_bytes(), kWorkspaceAlignment); }
  void size_workspace() {
    packs_in_each_run = signature.packs_weight() && !kernel->reads_unpacked_weight();
    const int64_t bytes = packed_offset() + (packs_in_each_run ? kernel->packed_bytes() : 0);
    workspace_bytes = bytes > 0 ? bytes + kWorkspaceAlignment : 0;
  }
};

}  // namespace tilewright::detail
