#include "tilewright/plan.h"

#include <array>
#include <new>
#include <utility>

#include "core/fail.h"
#include "plan/mirror.h"
#include "plan/plan_state.h"
#include "plan/scratch.h"

namespace tilewright {
namespace {

constexpr std::array kBackends{Backend::cpu, Backend::reference,
#ifdef TILEWRIGHT_WITH_CUDA
                               Backend::cuda,
#endif
                               Backend::ascend910b_sim, Backend::ascend950_sim};

std::byte* aligned_start(std::byte* workspace) {
  return workspace + (-reinterpret_cast<std::uintptr_t>(workspace) & (kWorkspaceAlignment - 1));
}

void check_runs_here(const detail::PlanState& plan) {
  if (plan.runs_here) return;
  if (plan.target.cuda) throw Error(ErrorCode::device, plan.why_no_accelerator);
  if (plan.target.ascend)
    unsupported(plan.signature.op(), "the plan is for target '", plan.target.name,
                "', which has more memory than the simulated chip");
  unsupported(plan.signature.op(), "the plan is for target '", plan.target.name, "', whose instruction set ",
              name_of(plan.target.isa), plan.target.extensions == Extensions{} ? "" : " with its extensions",
              " is not available here");
}

/// Throws unless they are all on `device`, which must be the host or the plan's.
void check_device(const detail::PlanState& plan, const Operands& side, std::span<const TensorView> views,
                  Device device) {
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Device own = views[i].device();
    const auto refuse = [&](const auto&... why) {
      throw Error(ErrorCode::device, concat(plan.signature.op(), ": ", side.facts[i].name, why...));
    };
    if (own.kind == DeviceKind::cpu) {
      if (device.kind != DeviceKind::cpu) refuse(" is in the CPU's memory, but the first input is on a device");
    } else if (plan.accelerator == nullptr) {
      refuse(" is on a device, but the plan is for the CPU's memory");
    } else if (own != plan.accelerator->device()) {
      refuse(" is on GPU ", own.index, ", but the plan is for GPU ", plan.accelerator->device().index);
    } else if (own != device) {
      refuse(" is on a device, but the first input is in the CPU's memory");
    }
  }
}

/// Calls use(workspace) with the caller's, or else with the thread's or the stream's own.
template <class Use>
void with_workspace(const detail::PlanState& plan, const RunContext& context, Use use) {
  if (plan.workspace_bytes == 0) {
    use(nullptr);
  } else if (context.workspace.data() == nullptr && plan.accelerator != nullptr) {
    use(aligned_start(plan.accelerator->borrow(plan.workspace_bytes, context.stream).get()));
  } else if (context.workspace.data() == nullptr) {
    const Scratch scratch(plan.signature.op(), plan.workspace_bytes);
    use(aligned_start(scratch.data()));
  } else if (std::ssize(context.workspace) >= plan.workspace_bytes) {
    use(aligned_start(context.workspace.data()));
  } else {
    fail(plan.signature.op(), "workspace has ", context.workspace.size(), " bytes, but the plan needs ",
         plan.workspace_bytes);
  }
}

}  // namespace

std::span<const Backend> backends() { return kBackends; }

std::string_view name_of(Backend backend) {
  switch (backend) {
    case Backend::cpu: return "cpu";
    case Backend::reference: return "reference";
    case Backend::ascend910b_sim: return "ascend910b-sim";
    case Backend::ascend950_sim: return "ascend950-sim";
    case Backend::cuda: return "cuda";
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

const detail::PlanState& detail::state_of(const Plan& plan) noexcept { return *plan.state_; }

Plan Plan::with_constant_weight(const TensorView& weight, const RunContext& context) const try {
  auto plan = std::make_shared<detail::PlanState>(*state_);
  plan->signature = state_->signature.without_weight(weight, context.workspace);
  plan->tunable = nullptr;
  check_runs_here(*plan);
  const Operands& inputs = state_->signature.inputs();
  check_device(*plan, {{}, {inputs.facts[kWeightInput]}}, {&weight, 1}, weight.device());
  if (!plan->kernel) return Plan(std::move(plan));
  const Accelerator* const accelerator = plan->accelerator;
  if (accelerator != nullptr && weight.device().kind == DeviceKind::cpu) {
    Mirror mirror(*accelerator, context.stream);
    return with_constant_weight(mirror.add({&weight, 1}, false)[0], {.stream = context.stream});
  }
  if (std::unique_ptr<Kernel> faster = plan->kernel->for_constant_weight()) {
    plan->explanation.tiling = faster->tiling();
    plan->kernel = std::move(faster);
  }
  const int64_t bytes = plan->kernel->packed_bytes() + kWorkspaceAlignment;
  plan->held = accelerator != nullptr ? accelerator->allocate(bytes) : allocate_for_weight(bytes);
  plan->size_workspace();
  with_workspace(*plan, context, [&](std::byte* workspace) {
    plan->kernel->pack(static_cast<const std::byte*>(weight.data()), aligned_start(plan->held.get()),
                       {{}, {}, workspace, context.stream, context.executor, context.simulation});
  });
  // The plan may then run on any stream.
  if (accelerator != nullptr) accelerator->synchronize(context.stream);
  return Plan(std::move(plan));
} catch (const std::bad_alloc&) {
  throw Error(ErrorCode::out_of_memory, concat(op(), ": no memory for the packed weight"));
}

void detail::PlanState::launch(Launch checked, std::byte* packed_weight) const {
  if (packed_weight != nullptr) {
    checked.packed = aligned_start(packed_weight);
  } else if (packs_in_each_run) {
    std::byte* const packed = checked.workspace + packed_offset();
    kernel->pack(checked.input(kWeightInput), packed, checked);
    checked.packed = packed;
  }
  kernel->run(checked);
}

void Plan::run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
               const RunContext& context) const {
  const detail::PlanState& plan = *state_;
  plan.signature.check(inputs, outputs, context.workspace);
  check_runs_here(plan);
  const Device device = (inputs.empty() ? outputs : inputs).front().device();
  check_device(plan, plan.signature.inputs(), inputs, device);
  check_device(plan, plan.signature.outputs(), outputs, device);
  if (!plan.kernel) return;
  if (plan.accelerator != nullptr && device.kind == DeviceKind::cpu) {
    Mirror mirror(*plan.accelerator, context.stream);
    const std::vector<TensorView> mirrored = mirror.add(inputs, false);
    run(mirrored, mirror.add(outputs, true), {.stream = context.stream});
    return mirror.fetch_outputs();
  }
  with_workspace(plan, context, [&](std::byte* workspace) {
    plan.launch({inputs, outputs, workspace, context.stream, context.executor, context.simulation, nullptr,
                 context.observer},
                plan.held.get());
  });
}

}  // namespace tilewright
