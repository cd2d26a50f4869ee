#include "cann/executor.h"

#include <algorithm>
#include <utility>

#include "acl/device.h"
#include "cann/status.h"

namespace tilewright::cann {
namespace {

std::byte* address_of(const Tensor& tensor) { return static_cast<std::byte*>(tensor.data.load()); }

void check_address(const Operand& whole, const std::byte* address) {
  const acl::Range range = whole.range_at(address);
  if (range.size == 0) return;
  if (address == nullptr) refuse(ACLNN_ERR_PARAM_NULLPTR, whole.name, " has a null address, but is not empty");
  const auto alignment = static_cast<std::size_t>(
      whole.desc.element_bytes() / (whole.dtype() == DType::c64 || whole.dtype() == DType::c128 ? 2 : 1));
  if (reinterpret_cast<std::uintptr_t>(address) % alignment != 0)
    invalid(whole.name, " is at ", static_cast<const void*>(address), ", but must be aligned to ", alignment,
            " bytes");
  acl::check_range(whole.name, range, ACLNN_ERR_PARAM_INVALID, acl::InPadding::warn);
}

std::shared_ptr<Executor> held(aclOpExecutor* executor) {
  return live<Executor>(acl::required(executor, "executor", ACLNN_ERR_INNER_NULLPTR), "executor");
}

aclnnStatus set_address(const char* function, aclOpExecutor* executor, std::optional<Role> role, std::size_t index,
                        aclTensor* tensor, void* address) {
  return guarded(function, [&] {
    const auto owner = held(executor);
    const auto moved = live<Tensor>(acl::required(tensor, "tensor", ACLNN_ERR_INNER_NULLPTR), "tensor");
    owner->rebind(role, index, moved);
    moved->data = address;
  });
}

}  // namespace

Executor::Executor(std::vector<Buffer> buffers, std::vector<Step> steps, std::size_t temporary_bytes)
    : buffers_(std::move(buffers)),
      steps_(std::move(steps)),
      temporary_bytes_(temporary_bytes == 0 ? 0 : temporary_bytes + kTemporaryAlignment) {
  for (const Step& step : steps_) {
    workspace_bytes_ = std::max(workspace_bytes_, step.plan.workspace_bytes());
    for (const Operand& operand : step.operands) buffers_[operand.buffer].is_used = true;
  }
  workspace_bytes_ += temporary_bytes_;
}

void Executor::make_repeatable() {
  const std::scoped_lock lock(mutex_);
  is_repeatable_ = true;
}

void Executor::rebind(std::optional<Role> role, std::size_t index, std::shared_ptr<Tensor> tensor) {
  const std::scoped_lock lock(mutex_);
  std::size_t count = 0;
  for (Buffer& buffer : buffers_) {
    if (buffer.role == Role::temporary || buffer.role != role.value_or(buffer.role) || count++ != index) continue;
    if (!buffer.tensor) invalid("index is ", index, ", but ", buffer.whole.name, " was null in phase one");
    if (tensor->view != buffer.tensor->view)
      invalid("index is ", index, ", but tensor is not described as ", buffer.whole.name, " was in phase one");
    buffer.tensor = std::move(tensor);
    return;
  }
  invalid("index is ", index, ", but must be less than ", count);
}

bool Executor::is_bound_to(const std::byte* workspace) const {
  if (!binding_ || binding_->workspace != workspace || binding_->blocks_version != acl::blocks_version())
    return false;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].tensor && address_of(*buffers_[i].tensor) != binding_->addresses[i]) return false;
  }
  return true;
}

// A plan checks its own tensors, but one step must not spoil what another reads or has written.
void Executor::check_overlaps(const std::vector<std::byte*>& addresses, const std::byte* workspace) const {
  const auto is_at_stake = [&](std::size_t i) { return buffers_[i].tensor && buffers_[i].is_used; };
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (!is_at_stake(i)) continue;
    const Buffer& buffer = buffers_[i];
    const acl::Range range = buffer.whole.range_at(addresses[i]);
    if (meet(range, {workspace, workspace_bytes_})) invalid(buffer.whole.name, " overlaps the workspace");
    for (std::size_t other = 0; buffer.role == Role::output && other < i; ++other) {
      if (!is_at_stake(other) || (buffer.may_meet_inputs && buffers_[other].role == Role::input)) continue;
      if (meet(range, buffers_[other].whole.range_at(addresses[other]))) {
        invalid(
            buffer.whole.name, " overlaps ", buffers_[other].whole.name,
            ", from first byte to last, but an output may overlap only inputs, and only if it did in phase one");
      }
    }
  }
}

void Executor::bind(std::byte* workspace) {
  // The old vectors are used again, so that new addresses cost no allocation.
  Binding binding = binding_ ? std::move(*binding_) : Binding{};
  binding_.reset();
  binding.blocks_version = acl::blocks_version();
  binding.workspace = workspace;
  binding.addresses.clear();
  binding.views.clear();

  acl::check_range("workspace", {workspace, workspace_bytes_}, ACLNN_ERR_PARAM_INVALID);
  std::byte* const temporaries =
      temporary_bytes_ == 0 ? nullptr
                            : workspace + -reinterpret_cast<std::uintptr_t>(workspace) % kTemporaryAlignment;
  for (const Buffer& buffer : buffers_) {
    binding.addresses.push_back(buffer.tensor ? address_of(*buffer.tensor) : temporaries);
    if (buffer.tensor && buffer.is_used) check_address(buffer.whole, binding.addresses.back());
  }
  check_overlaps(binding.addresses, workspace);
  for (const Step& step : steps_) {
    for (const Operand& operand : step.operands) {
      std::byte* const address = binding.addresses[operand.buffer];
      binding.views.emplace_back(address == nullptr ? nullptr : address + operand.offset, operand.desc);
    }
  }
  binding_ = std::move(binding);
}

bool Executor::run(std::span<std::byte> workspace) {
  const std::scoped_lock lock(mutex_);
  if (is_used_up_) invalid("executor is not a live ", kNoun);
  if (workspace_bytes_ > 0) not_null(workspace.data(), "workspace");
  if (workspace.size() < workspace_bytes_)
    invalid("workspaceSize is ", workspace.size(), ", but phase one asked for ", workspace_bytes_);
  if (!is_bound_to(workspace.data())) bind(workspace.data());

  const RunContext context{workspace.first(workspace_bytes_).subspan(temporary_bytes_)};
  std::span<const TensorView> views = binding_->views;
  for (const Step& step : steps_) {
    const std::size_t inputs = step.plan.inputs().size();
    step.plan.run(views.first(inputs), views.subspan(inputs, step.operands.size() - inputs), context);
    views = views.subspan(step.operands.size());
  }
  is_used_up_ = !is_repeatable_;
  return is_repeatable_;
}

aclnnStatus run_executor(const char* function, void* workspace, uint64_t size, aclOpExecutor* executor,
                         aclrtStream stream) {
  return guarded(function, [&] {
    const auto owner = live<Executor>(executor, "executor");
    acl::check_stream(stream, ACLNN_ERR_RUNTIME_ERROR);
    if (!owner->run({static_cast<std::byte*>(workspace), size}))
      Handles<Executor>::remove(executor, "executor", ACLNN_ERR_PARAM_INVALID);
  });
}

}  // namespace tilewright::cann

using namespace tilewright::cann;

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return guarded(__func__, [&] { held(executor)->make_repeatable(); });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return guarded(__func__, [&] {
    tilewright::acl::required(executor, "executor", ACLNN_ERR_INNER_NULLPTR);
    Handles<Executor>::remove(executor, "executor", ACLNN_ERR_PARAM_INVALID);
  });
}

aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return set_address(__func__, executor, Role::input, index, tensor, addr);
}

aclnnStatus aclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return set_address(__func__, executor, Role::output, index, tensor, addr);
}

aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return set_address(__func__, executor, std::nullopt, index, tensor, addr);
}

aclnnStatus AclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return aclSetInputTensorAddr(executor, index, tensor, addr);
}

aclnnStatus AclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return aclSetOutputTensorAddr(executor, index, tensor, addr);
}

aclnnStatus AclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return aclSetTensorAddr(executor, index, tensor, addr);
}
