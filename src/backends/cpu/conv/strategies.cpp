#include "backends/cpu/strategies.h"

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/conv/lane_costs.h"
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/sliding/sliding.h"

namespace tilewright::cpu {
namespace {

Verdict consider_groups(const Convolution& problem, const Arithmetic& arithmetic) {
  if (problem.groups == 1) return Verdict::cannot("there is one group");
  return groups_fill_lanes_better(problem, arithmetic)
             ? Verdict::takes()
             : Verdict::passes("a group's channels fill the lanes better");
}

Verdict consider_group_lanes(const ConvProblem& problem, const Target& target) {
  // Once it is staged, a smaller plane would consist mostly of its halo.
  constexpr int64_t kLeastPlane = 100;
  // From about this many taps, the unaligned loads of planes cost more than two transpositions, on Zen 5.
  constexpr int64_t kManyTaps = 25;
  const Verdict verdict = consider_groups(problem, {problem, 0, true, target});
  const bool planes_suit = !has_adjacent_channels(problem) &&
                           problem.in_length(1) * problem.in_length(2) >= kLeastPlane &&
                           (problem.taps() < kManyTaps || problem.transposed || problem.out_channels > 1);
  return verdict.reason.empty() && planes_suit ? Verdict::passes("positions are adjacent, and many") : verdict;
}

/// For the two strategies that spread a long filter over the lanes.
template <LaneCost (LaneCosts::*own_cost)() const>
Verdict consider_filter_lanes(const ConvProblem& problem, const Target& target) {
  const LaneCosts costs(problem, target);
  const LaneCost own = (costs.*own_cost)();
  if (!own.obstacle.empty()) return Verdict::cannot(own.obstacle);
  if (costs.channels_fill_a_vector() || costs.channels().cost <= own.cost)
    return Verdict::passes("the output channels fill the lanes better");
  return own.cost < costs.positions().cost ? Verdict::takes() : Verdict::passes("positions fill the lanes better");
}

Verdict consider_position_lanes(const ConvProblem& problem, const Target& target) {
  const LaneCosts costs(problem, target);
  const LaneCost own = costs.positions();
  if (!own.obstacle.empty()) return Verdict::cannot(own.obstacle);
  return own.cost < costs.channels().cost ? Verdict::takes()
                                          : Verdict::passes("the output channels fill the lanes better");
}

/// Strategies add their terms in different orders. So with direct precision, the choice follows from the filter
/// alone, and not from the lengths or the layout of x.
Lanes lanes_for_direct(const ConvProblem& problem, const Target& target) {
  // From this stride on, overlap_add adds runs that are long enough to fill vectors.
  constexpr int64_t kLongStride = 8;
  const Arithmetic arithmetic(problem, 0, true, target);
  if (problem.groups > 1 && groups_fill_lanes_better(problem, arithmetic)) return Lanes::groups;
  if (2 * problem.out_channels >= arithmetic.lanes) return Lanes::channels;
  if (!problem.transposed) return Lanes::positions;
  if (std::ranges::all_of(problem.axes, [](const WindowAxis& axis) { return axis.stride < kLongStride; }))
    return Lanes::positions;
  return LaneCosts(problem, target).taps().obstacle.empty() ? Lanes::taps : Lanes::channels;
}

template <Lanes lanes, Verdict (*consider)(const ConvProblem&, const Target&)>
Verdict unless_direct(const ConvProblem& problem, const Target& target) {
  if (!problem.direct) return consider(problem, target);
  if (lanes_for_direct(problem, target) == lanes) return Verdict::takes();
  return Verdict::cannot("precision is 'direct', and this filter's sums have another order");
}

/// For a strategy that has no Stager to apply a prologue or pads.
template <Verdict (*consider)(const ConvProblem&, const Target&)>
Verdict unless_x_is_fused(const ConvProblem& problem, const Target& target) {
  if (problem.prologue) return Verdict::cannot("a prologue needs x to be staged");
  return problem.pads ? Verdict::cannot("pads that repeat cells need x to be staged") : consider(problem, target);
}

/// For a strategy that is no TiledConv at all.
template <Verdict (*consider)(const ConvProblem&, const Target&)>
Verdict unless_fused(const ConvProblem& problem, const Target& target) {
  if (problem.statistics) return Verdict::cannot("it gathers no statistics");
  return unless_x_is_fused<consider>(problem, target);
}

Verdict consider_channels_in_place(const ConvProblem& problem, const Target& target) {
  const Verdict order = unless_direct<Lanes::channels, takes_anything<ConvProblem>>(problem, target);
  return order.applies ? consider_in_place(problem, target) : order;
}

Verdict consider_dot_products(const ConvProblem& problem, const Target& target) {
  if (problem.direct) return Verdict::cannot("precision is 'direct', and its sums follow the layout of x");
  return consider_filter_lanes<&LaneCosts::terms>(problem, target);
}

Verdict consider_group_lanes(const WeightGradProblem& problem, const Target& target) {
  return consider_groups(problem, {problem, 0, false, target});
}

constexpr auto kStrategies = std::to_array<Strategy<ConvProblem>>({
    // With one tap, all the strategies that direct precision chooses between add in the order that this one does.
    {"pointwise", unless_fused<consider_pointwise>, build_pointwise},
    {"sliding_channels", unless_fused<consider_sliding_channels>, build_sliding_channels},
    {"sliding_planes", unless_fused<consider_sliding_planes>, build_sliding_planes},
    {"sliding_staged", unless_fused<consider_sliding_staged>, build_sliding_staged},
    {"group_lanes", unless_direct<Lanes::groups, consider_group_lanes>, build_group_lanes},
    {"overlap_add", unless_direct<Lanes::taps, consider_filter_lanes<&LaneCosts::taps>>, build_overlap_add},
    {"dot_products", unless_fused<consider_dot_products>, build_dot_products},
    {"position_lanes", unless_direct<Lanes::positions, consider_position_lanes>, build_position_lanes},
    {"winograd", consider_winograd, build_winograd},
    {"in_place", unless_x_is_fused<consider_channels_in_place>, build_in_place},
    {"channel_lanes", unless_direct<Lanes::channels, takes_anything<ConvProblem>>, build_channel_lanes},
});

constexpr auto kWeightGradStrategies = std::to_array<Strategy<WeightGradProblem>>({
    {"group_lanes", consider_group_lanes, build_group_lanes},
    {"channel_lanes", takes_anything<WeightGradProblem>, build_channel_lanes},
});

}  // namespace

template <>
Strategies<ConvProblem> strategies() {
  return kStrategies;
}

template <>
Strategies<WeightGradProblem> strategies() {
  return kWeightGradStrategies;
}

}  // namespace tilewright::cpu
