#include "api/make_plan.h"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "api/any_problem.h"
#include "api/device.h"
#include "backends/cpu/host.h"
#include "backends/cpu/thread_pool.h"
#include "core/fail.h"
#include "core/layout.h"
#include "plan/target.h"
#include "tilewright/device.h"

namespace tilewright {
namespace {

/// The one that makes plans for that kind of hardware.
Backend backend_of(const Target& target) {
  if (!target.ascend) return target.cuda ? Backend::cuda : Backend::cpu;
  return target.ascend->arch == AscendArch::a910b ? Backend::ascend910b_sim : Backend::ascend950_sim;
}

Target target_of(Backend backend) {
  if (backend == Backend::cuda) return cuda_target();
  if (backend == Backend::ascend910b_sim) return ascend_target(AscendArch::a910b);
  return backend == Backend::ascend950_sim ? ascend_target(AscendArch::a950) : host_target();
}

using SharedState = std::shared_ptr<const detail::PlanState>;

std::size_t index_of(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
}

/// Builds the kernel that a choice of the bank's or the tuner's names, if its strategy applies.
auto kernel_maker(std::shared_ptr<const AnyProblem> problem, const Target& target) {
  return [problem = std::move(problem), target](const Choice& choice) -> std::unique_ptr<Kernel> {
    const Target pretended = choice.applied_to(target);
    const std::vector<std::string_view> names = problem->strategy_names(Backend::cpu);
    const std::size_t index = index_of(names, choice.strategy);
    if (index == names.size() || !problem->consider(Backend::cpu, index, pretended).applies) return nullptr;
    return problem->build(Backend::cpu, index, pretended);
  };
}

BankKey bank_key_of(const Call& call, const detail::PlanState& plan) {
  PlanKey arguments(PlanKey::For::bank);
  call.add_arguments(arguments);
  for (const TensorDesc& output : plan.signature.outputs().descs)
    arguments.add(byte_strides(with_plain_unit_strides(output)));
  return bank_key(plan.signature.op(), arguments.bytes(), plan.target);
}

/// Returns whether the bank has given a tunable plan its kernel.
bool consult_bank(detail::PlanState& plan, const PlanOptions& how) {
  const BankKey& key = plan.tunable->key;
  const std::shared_ptr<const Bank> bank = current_bank();
  const auto found = bank->entries.find(key);
  if (found != bank->entries.end()) return follow_bank(plan, *bank, found->second.choice, how);
  const auto other = bank->entries.lower_bound({key.op, key.arguments, {}});
  if (other != bank->entries.end() && other->first.op == key.op && other->first.arguments == key.arguments)
    plan.tuning = concat("no: ", name_of(*bank), " has it only for another target: ", other->first.target);
  return false;
}

void choose_kernel(detail::PlanState& plan, const AnyProblem& problem, std::span<const std::string_view> names,
                   const PlanOptions& how) try {
  auto& candidates = plan.explanation.candidates;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const Verdict verdict = problem.consider(plan.backend, index, plan.target);
    candidates.push_back({std::string(names[index]), verdict.applies, std::string(verdict.reason)});
  }
  if (plan.tunable && consult_bank(plan, how)) return;
  const std::size_t chosen = choose_strategy(plan.signature.op(), candidates, how.strategy);
  attach_kernel(plan, names[chosen], problem.build(plan.backend, chosen, plan.target), how);
} catch (const Error& error) {
  // A back end sees only the Problem, so its refusal cannot name the operator.
  const std::string_view op = plan.signature.op();
  if (error.code() != ErrorCode::unsupported || std::string_view(error.what()).starts_with(op)) throw;
  unsupported(op, error.what());
}

SharedState cached_plan(const Call& call, const PlanOptions& how);

/// The plan of the same call in its normal spelling, if that is another. Older banks have entries under any
/// spelling, so a call that has one of its own keeps a plan of its own.
SharedState plan_of_normal_call(const Call& call, const BankKey& own_key, const detail::PlanState& plan,
                                bool uses_bank, const PlanOptions& how) {
  SharedState shared;
  call.normalized([&](const Call& normal) {
    const BankKey normal_key = bank_key_of(normal, plan);
    if (normal_key.arguments == own_key.arguments) return;
    if (uses_bank) {
      const std::shared_ptr<const Bank> bank = current_bank();
      if (bank->entries.contains(own_key) && !bank->entries.contains(normal_key)) return;
    }
    shared = cached_plan(normal, how);
  });
  return shared;
}

SharedState build_plan(const Call& call, const PlanOptions& how) {
  Described described = call.describe(how.output_strides);
  described.problem->expect_weight(how);
  const AnyProblem& problem = *described.problem;
  const auto plan = start_plan(std::move(described.signature), how);
  const std::vector<std::string_view> names = problem.strategy_names(plan->backend);
  auto& candidates = plan->explanation.candidates;
  if (!plan->signature.has_work()) {
    // Any strategy can do nothing, but a misspelt one is still an error.
    for (const std::string_view name : names) candidates.push_back({std::string(name), true, ""});
    if (how.strategy != plan->strategy) choose_strategy(plan->signature.op(), candidates, how.strategy);
    plan->explanation.problem = "nothing: the result is empty";
    return plan;
  }
  const bool uses_bank = plan->backend == Backend::cpu && how.strategy.empty();
  BankKey key = bank_key_of(call, *plan);
  if (SharedState shared = plan_of_normal_call(call, key, *plan, uses_bank, how)) return shared;

  plan->explanation.problem = problem.text();
  if (uses_bank) {
    plan->tunable = std::make_shared<detail::Tunable>(
        detail::Tunable{std::move(key), kernel_maker(described.problem, plan->target)});
  }
  choose_kernel(*plan, problem, names, how);
  return plan;
}

SharedState cached_plan(const Call& call, const PlanOptions& how) {
  PlanKey key;
  key.add_all(reinterpret_cast<std::uintptr_t>(call.identity()), get_num_threads(), bank_generation(), how);
  call.add_arguments(key);
  SharedState plan = find_cached_plan(key);
  if (plan) return plan;
  plan = build_plan(call, how);
  try {
    cache_plan(key, plan);
  } catch (const std::bad_alloc&) {
    // The call has its plan, which the cache may already hold under the normal spelling.
    return plan;
  }
  return plan;
}

}  // namespace

Plan make_plan(const Call& call, const PlanOptions& how) try {
  return Plan(cached_plan(call, how));
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

void add_inputs(PlanKey& key, const Inputs& inputs, std::size_t required) {
  for (std::size_t i = 0; i < inputs.named.size(); ++i) {
    if (i >= required) key.add(static_cast<bool>(inputs.named[i]));
    if (inputs.named[i]) key.add(*inputs.named[i]);
  }
  if (!inputs.variadic.empty()) key.add(inputs.variadic.size());
  for (const TensorDesc& input : inputs.variadic) key.add(input);
}

std::shared_ptr<detail::PlanState> start_plan(Signature signature, const PlanOptions& how) {
  signature.finish();
  auto plan = std::make_shared<detail::PlanState>(detail::PlanState{std::move(signature)});
  const std::string_view op = plan->signature.op();
  plan->backend = how.backend.value_or(how.target ? backend_of(*how.target) : Backend::cpu);
  if (std::ranges::count(backends(), plan->backend) == 0) {
    if (plan->backend == Backend::cuda) accelerator_of(0);
    fail(op, "backend is ", static_cast<int>(plan->backend), ", but must be one of backends()");
  }
  if (how.target) check_target(op, *how.target);
  plan->target = how.target ? *how.target : target_of(plan->backend);
  if (plan->backend == Backend::reference) return plan;
  if (plan->backend != backend_of(plan->target))
    fail(op, "backend is '", name_of(plan->backend), "', but target '", plan->target.name, "' goes with '",
         name_of(backend_of(plan->target)), "'");
  if (plan->target.cuda) {
    try {
      plan->accelerator = &accelerator_of(plan->target.cuda->index);
    } catch (const Error& error) {
      plan->runs_here = false;
      plan->why_no_accelerator = error.what();
    }
    return plan;
  }
  plan->runs_here = plan->target.ascend ? fits_simulated_chip(*plan->target.ascend) : cpu::can_run(plan->target);
  return plan;
}

void attach_kernel(detail::PlanState& plan, std::string_view strategy, std::unique_ptr<Kernel> kernel,
                   const PlanOptions& how) {
  if (how.start_threads && plan.runs_here && kernel->threads() > 1) cpu::prepare_thread_pool(kernel->threads());
  plan.strategy = strategy;
  plan.explanation.tiling = kernel->tiling();
  plan.kernel = std::move(kernel);
  plan.size_workspace();
}

bool follow_bank(detail::PlanState& plan, const Bank& bank, const Choice& choice, const PlanOptions& how) {
  std::unique_ptr<Kernel> kernel = plan.tunable->build(choice);
  if (!kernel) {
    plan.tuning =
        concat("no: ", name_of(bank), " names the strategy '", choice.strategy, "', which does not apply");
    return false;
  }
  plan.tuning = concat("yes, from ", name_of(bank), ": ", to_string(choice, plan.target));
  plan.is_tuned = true;
  attach_kernel(plan, choice.strategy, std::move(kernel), how);
  return true;
}

std::string_view preferred_strategy(const Described& described, const PlanOptions& how, const Target& target) {
  described.problem->expect_weight(how);
  const std::vector<std::string_view> names = described.problem->strategy_names(Backend::cpu);
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (described.problem->consider(Backend::cpu, index, target).reason.empty()) return names[index];
  }
  return {};
}

void throw_out_of_memory() { throw Error(ErrorCode::out_of_memory, "no memory left for a plan"); }

PlanOptions one_shot(std::span<const TensorView> outputs, const RunContext& context) {
  PlanOptions how{.start_threads = false};
  for (const TensorView& output : outputs) how.output_strides.push_back(output.desc().strides);
  if (const Device device = outputs.front().device(); device.kind == DeviceKind::cuda) {
    how.target = cuda_target(device.index);
  } else if (context.executor != nullptr) {
    how.target = cpu::probed_target();
    how.target->cores = std::clamp(context.executor->concurrency(), 1, kMaxThreads);
  }
  return how;
}

void run_once(const Call& call, std::initializer_list<Given<TensorView>> inputs,
              std::span<const TensorView> further, std::initializer_list<TensorView> outputs,
              const RunContext& context) try {
  // A tiny call would notice malloc.
  std::array<std::byte, kMostNamedInputs * sizeof(TensorView)> storage;
  std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
  std::pmr::vector<TensorView> views(&memory);
  views.reserve(inputs.size() + further.size());
  for (const Given<TensorView>& input : inputs) {
    if (input) views.push_back(*input);
  }
  views.insert(views.end(), further.begin(), further.end());
  make_plan(call, one_shot(outputs, context)).run(views, std::span(outputs), context);
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

}  // namespace tilewright
