#include "tilewright/tune.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>

#include "api/make_plan.h"
#include "core/fail.h"
#include "core/layout.h"
#include "plan/bank_file.h"
#include "plan/strategy.h"
#include "tilewright/cast.h"

namespace tilewright {
namespace {

/// A rival must be this much quicker, or noise would fill banks with changes that gain nothing.
constexpr double kWorthwhile = 0.97;
/// Strategies further behind than this are not worth trying with other tiles, or timing again.
constexpr double kHopeless = 1.5;
/// More than cold caches and a fresh workspace explain.
constexpr double kColdSlowdown = 20;
constexpr std::size_t kFinalists = 2;
/// Some strategies pass a problem over for its workspace, which speed does not make up for.
constexpr std::size_t kHarmlessWorkspace = std::size_t{16} << 20;

struct Change {
  std::size_t cache;
  double factor;
};
// L3 mostly decides whether stores bypass the caches.
constexpr auto kChanges = std::to_array<Change>(
    {{2, 1.0 / 16}, {2, 16}, {0, 0.25}, {0, 0.5}, {0, 2}, {0, 4}, {1, 0.25}, {1, 0.5}, {1, 2}, {1, 4}});

class Tensors {
 public:
  Tensors(const Plan& plan, std::span<const TensorView> given) : inputs_(given.begin(), given.end()) {
    const Operands& inputs = detail::state_of(plan).signature.inputs();
    // Indices stay 0, which is within any axis.
    for (std::size_t i = 0; given.empty() && i < inputs.descs.size(); ++i)
      inputs_.push_back(allocate(inputs.descs[i], inputs.facts[i].name != "indices"));
    for (const TensorDesc& desc : plan.outputs()) outputs_.push_back(allocate(desc, false));
  }

  void run(const Plan& plan) const { plan.run(inputs_, outputs_); }

 private:
  struct alignas(kWorkspaceAlignment) Line {
    std::array<std::byte, kWorkspaceAlignment> bytes;
  };

  TensorView allocate(const TensorDesc& desc, bool gets_numbers) {
    if (is_empty(desc)) return {nullptr, desc};
    const ByteRange range = *byte_range(desc);
    const int64_t bytes = range.end - range.begin;
    auto* const start = reinterpret_cast<std::byte*>(memory_.emplace_back(ceil_div(bytes, sizeof(Line))).data());
    if (gets_numbers && desc.dtype != DType::opaque) make_up(desc.dtype, start, bytes / desc.element_bytes());
    return {start - range.begin, desc};
  }

  /// Ordinary numbers: some kernels take another path for zeros, NaN or extremes.
  static void make_up(DType dtype, std::byte* to, int64_t count) {
    constexpr int64_t kPeriod = 4093;
    std::vector<float> values(kPeriod);
    std::minstd_rand random;
    for (float& value : values) value = std::uniform_real_distribution<float>(0.5, 4)(random);
    for (int64_t first = 0; first < count; first += kPeriod) {
      const Dims some{std::min(kPeriod, count - first)};
      cast({values.data(), {DType::f32, some}}, {to + first * size_of(dtype), {dtype, some}}, {dtype});
    }
  }

  std::vector<std::vector<Line>> memory_;
  std::vector<TensorView> inputs_;
  std::vector<TensorView> outputs_;
};

class Tuner {
 public:
  Tuner(const detail::PlanState& state, const Plan& plan, const TuneOptions& options)
      : state_(state),
        options_(options),
        tensors_(plan, options.inputs),
        planners_(*way_of(Choice::of(
            state.explanation.candidates[choose_strategy(plan.op(), state.explanation.candidates, {})].name,
            state.target))),
        most_trials_(static_cast<int>(state.explanation.candidates.size() + kFinalists * (kChanges.size() + 1))) {}

  BankEntry winner() {
    planners_.seconds = time_of(planners_);
    report(planners_);
    std::vector<Way> ways{planners_};
    for (const Explanation::Candidate& candidate : state_.explanation.candidates) {
      if (candidate.name == planners_.choice.strategy) continue;
      if (const auto way = timed(Choice::of(candidate.name, state_.target), planners_)) ways.push_back(*way);
    }
    std::ranges::stable_sort(ways, {}, &Way::seconds);
    Way best = planners_;
    for (Way way : std::span(ways).first(std::min(ways.size(), kFinalists))) {
      if (way.seconds > kHopeless * ways[0].seconds) continue;
      way = with_best_tiles(way);
      if (way.choice == best.choice) continue;
      // The least of many noisy times is too good to be true, so it must win once more.
      way.seconds = best.seconds * ratio_of(way, best, 7);
      report(way);
      if (way.seconds < kWorthwhile * best.seconds) best = way;
    }
    return {best.choice, state_.explanation.problem, state_.target.cores, best.seconds * 1e6,
            planners_.seconds * 1e6};
  }

 private:
  struct Way {
    Choice choice;
    Plan plan;
    double seconds = 0;
  };

  std::optional<Way> way_of(const Choice& choice) const {
    std::unique_ptr<Kernel> kernel = choice.has_valid_caches() ? state_.tunable->build(choice) : nullptr;
    if (!kernel) return std::nullopt;
    const auto state = std::make_shared<detail::PlanState>(state_);
    attach_kernel(*state, choice.strategy, std::move(kernel), {});
    return Way{choice, Plan(state)};
  }

  /// Nothing if it cannot be done. The machine's speed drifts, so it is timed in turns with a rival.
  std::optional<Way> timed(const Choice& choice, const Way& rival) {
    std::optional<Way> way;
    try {
      way = way_of(choice);
    } catch (const Error&) {
      return std::nullopt;
    }
    if (!way || way->plan.workspace_bytes() > std::max(4 * planners_.plan.workspace_bytes(), kHarmlessWorkspace))
      return std::nullopt;
    way->seconds = rival.seconds * ratio_of(*way, rival, 3);
    report(*way);
    return way;
  }

  Way with_best_tiles(Way best) {
    const Choice start = best.choice;
    for (const auto& [cache, factor] : kChanges) {
      Choice choice = best.choice;
      choice.caches[cache] = static_cast<int64_t>(static_cast<double>(start.caches[cache]) * factor);
      if (const auto way = timed(choice, best); way && way->seconds < kWorthwhile * best.seconds) best = *way;
    }
    return best;
  }

  double ratio_of(const Way& way, const Way& rival, std::size_t rounds) const {
    std::vector<double> ratios;
    do {
      const double own = time_of(way, kColdSlowdown * rival.seconds);
      ratios.push_back(own / time_of(rival));
    } while (ratios.size() < rounds && std::ranges::min(ratios) < kHopeless);
    std::ranges::sort(ratios);
    return ratios[ratios.size() / 2];
  }

  /// Of one run, after another that fills the caches, unless that has taken more than `hopeless` seconds and its
  /// turn.
  double time_of(const Way& way, double hopeless = HUGE_VAL) const {
    using Clock = std::chrono::steady_clock;
    const std::chrono::duration<double> turn(options_.seconds / (6 * most_trials_));
    const Clock::time_point cold_start = Clock::now();
    tensors_.run(way.plan);
    const Clock::time_point start = Clock::now();
    const std::chrono::duration<double> cold = start - cold_start;
    if (cold > turn && cold.count() > hopeless) return cold.count();
    int64_t runs = 0;
    std::chrono::duration<double> spent{};
    for (int64_t batch = 1; runs == 0 || spent < turn; batch = 1 + runs / 4) {
      for (int64_t i = 0; i < batch; ++i) tensors_.run(way.plan);
      runs += batch;
      spent = std::max<Clock::duration>(Clock::now() - start, Clock::duration(1));
    }
    return spent.count() / static_cast<double>(runs);
  }

  void report(const Way& way) {
    if (options_.progress)
      options_.progress(
          {to_string(way.choice, state_.target), way.seconds, planners_.seconds, ++trials_, most_trials_});
  }

  const detail::PlanState& state_;
  const TuneOptions& options_;
  Tensors tensors_;
  Way planners_;
  int most_trials_;
  int trials_ = 0;
};

}  // namespace

void use_bank(const std::string& path) try { open_bank(path); } catch (const std::bad_alloc&) {
  throw Error(ErrorCode::out_of_memory, "tuned bank: no memory to read it");
}

bool is_tuned(const Plan& plan) noexcept { return detail::state_of(plan).is_tuned; }

Plan tune(const Plan& plan, const TuneOptions& options) try {
  if (!(options.seconds > 0 && options.seconds <= 86400))
    fail("tune", "seconds is ", options.seconds, ", but must be above 0, and at most 86400");
  const detail::PlanState& state = detail::state_of(plan);
  if (!state.kernel) return plan;
  if (!state.tunable)
    unsupported("tune",
                "it takes the plan of one operator on the cpu back end, with no forced strategy and no constant "
                "weight yet");
  check_bank_can_be_written(current_bank()->path);
  const BankEntry entry = Tuner(state, plan, options).winner();
  add_to_bank(state.tunable->key, entry);
  const auto tuned = std::make_shared<detail::PlanState>(state);
  follow_bank(*tuned, *current_bank(), entry.choice, {});
  return Plan(tuned);
} catch (const std::bad_alloc&) {
  throw Error(ErrorCode::out_of_memory,
              concat("tune: no memory for the tensors of ", plan.op(), ", or for the bank"));
}

}  // namespace tilewright
