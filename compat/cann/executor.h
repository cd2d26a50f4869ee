// What phase one makes and phase two runs: plans, one after another, over the client's tensors and the workspace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cann/operand.h"
#include "tilewright/plan.h"

namespace tilewright::cann {

/// Temporaries start on cache lines, wherever the workspace does.
inline constexpr std::size_t kTemporaryAlignment = 64;

enum class Role : std::uint8_t { input, output, temporary };

struct Buffer {
  Role role;
  Operand whole;                     ///< A temporary's offset is its place in the workspace.
  std::shared_ptr<Tensor> tensor{};  ///< Null for a temporary, or an argument that was left out.
  bool is_used = false;              ///< Some arguments only lend their shape.
  bool may_meet_inputs = false;      ///< An output that is written last, or by a plan that checks for itself.
};

struct Step {
  Plan plan;
  std::vector<Operand> operands;  ///< The inputs, and then the outputs.
};

class Executor {
 public:
  static constexpr std::string_view kNoun =
      "executor: phase two uses one up, unless it is repeatable, and aclDestroyAclOpExecutor ends it";

  /// The first `temporary_bytes` of the workspace are the temporaries', and the plans share the rest.
  Executor(std::vector<Buffer> buffers, std::vector<Step> steps, std::size_t temporary_bytes);

  std::size_t workspace_bytes() const { return workspace_bytes_; }
  void make_repeatable();

  /// Makes `tensor` the argument at `index` among those of that role, or among all.
  void rebind(std::optional<Role> role, std::size_t index, std::shared_ptr<Tensor> tensor);

  /// Returns whether it may run again.
  bool run(std::span<std::byte> workspace);

 private:
  bool is_bound_to(const std::byte* workspace) const;
  void bind(std::byte* workspace);
  void check_overlaps(const std::vector<std::byte*>& addresses, const std::byte* workspace) const;

  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  std::size_t temporary_bytes_;
  std::size_t workspace_bytes_ = 0;

  std::mutex mutex_;
  bool is_repeatable_ = false;
  bool is_used_up_ = false;

  /// What the last run checked and built. While no address changes, the next has nothing to do but run.
  struct Binding {
    std::uint64_t blocks_version;
    const std::byte* workspace;
    std::vector<std::byte*> addresses;  ///< One per buffer.
    std::vector<TensorView> views;      ///< One per operand of each step.
  };
  std::optional<Binding> binding_;
};

/// Phase two of every operator.
aclnnStatus run_executor(const char* function, void* workspace, uint64_t size, aclOpExecutor* executor,
                         aclrtStream stream);

}  // namespace tilewright::cann

/// Defines an operator's second function.
#define TILEWRIGHT_PHASE_TWO(name)                                                                         \
  aclnnStatus name(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) { \
    return tilewright::cann::run_executor(#name, workspace, workspaceSize, executor, stream);              \
  }
