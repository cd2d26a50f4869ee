#include "tilewright/plan.h"

#include <array>
#include <utility>

#include "core/fail.h"
#include "plan/plan_state.h"
#include "plan/scratch.h"

namespace tilewright {
namespace {

constexpr std::array kBackends{Backend::cpu, Backend::reference};

std::byte* aligned_start(std::byte* workspace) {
  return workspace + (-reinterpret_cast<std::uintptr_t>(workspace) & (kWorkspaceAlignment - 1));
}

}  // namespace

std::span<const Backend> backends() { return kBackends; }

std::string_view name_of(Backend backend) {
  switch (backend) {
    case Backend::cpu: return "cpu";
    case Backend::reference: return "reference";
  }
  return "an unknown back end";
}

Backend parse_backend(std::string_view name) {
  for (const Backend backend : kBackends) {
    if (name == name_of(backend)) return backend;
  }
  throw Error(ErrorCode::invalid_argument,
              concat("backend is '", name, "', but must be one of ",
                     join(kBackends, [](Backend backend) { return name_of(backend); })));
}

Plan::Plan(std::shared_ptr<const detail::PlanState> state) noexcept : state_(std::move(state)) {}

std::string_view Plan::op() const noexcept { return state_->signature.op(); }
std::span<const TensorDesc> Plan::inputs() const noexcept { return state_->signature.inputs().descs; }
std::span<const TensorDesc> Plan::outputs() const noexcept { return state_->signature.outputs().descs; }
Backend Plan::backend() const noexcept { return state_->backend; }
const Target& Plan::target() const noexcept { return state_->target; }
std::string_view Plan::strategy() const noexcept { return state_->strategy; }
std::size_t Plan::workspace_bytes() const noexcept { return static_cast<std::size_t>(state_->workspace_bytes); }
const Explanation& Plan::explanation() const noexcept { return state_->explanation; }

void Plan::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
               const RunContext& context) const {
  const detail::PlanState& plan = *state_;
  plan.signature.check(inputs, outputs, context.workspace);
  if (!plan.runs_here) {
    unsupported(op(), "the plan is for target '", plan.target.name, "', whose instruction set ",
                name_of(plan.target.isa), " is not available here");
  }
  if (!plan.kernel) return;

  Launch launch{inputs, outputs, nullptr, context.stream, context.executor};
  if (plan.workspace_bytes == 0) {
    plan.kernel->run(launch);
  } else if (context.workspace.data() == nullptr) {
    const Scratch scratch(op(), plan.workspace_bytes);
    launch.workspace = aligned_start(scratch.data());
    plan.kernel->run(launch);
  } else if (std::ssize(context.workspace) >= plan.workspace_bytes) {
    launch.workspace = aligned_start(context.workspace.data());
    plan.kernel->run(launch);
  } else {
    fail(op(), "workspace has ", context.workspace.size(), " bytes, but the plan needs ", plan.workspace_bytes);
  }
}

}  // namespace tilewright
