#pragma once

#include <memory>
#include <string>

#include "plan/kernel.h"
#include "plan/signature.h"

namespace tilewright::detail {

struct PlanState {
  Signature signature;
  Backend backend = Backend::cpu;
  Target target{};
  bool runs_here = true;
  std::string_view strategy = "empty";
  std::unique_ptr<Kernel> kernel{};  ///< Null if there is nothing to write.
  int64_t workspace_bytes = 0;       ///< The kernel's, plus room to align it.
  Explanation explanation{};
};

}  // namespace tilewright::detail
