#include "ops/norm.h"

#include <cmath>

#include "backends/ascend/lines.h"
#include "backends/ascend/reduce.h"
#include "backends/ascend/strategies.h"

namespace tilewright::ascend {
namespace {

/// As a tensor over `outer` and then `inner`, both of which must merge into one axis: in the workspace, if need be.
Tensor flattened(Staging& staging, Tensor tensor, std::size_t operand, const Axes& outer, const Axes& inner) {
  Axes axes = outer;
  axes.insert(axes.end(), inner.begin(), inner.end());
  tensor.strides = strides_of(axes, operand);
  std::optional<int64_t> stride = even_stride(inner, operand);
  if (!stride) {
    staging.replace(tensor, lengths_of(axes), order_of(Lengths(axes.size())));
    stride = tensor.element_bytes();
  }
  tensor.strides.resize(outer.size());
  tensor.strides.push_back(*stride);
  return tensor;
}

/// A weight or a bias, which is the same for every image.
Tensor parameter_of(Staging& staging, const std::optional<Groups::Parameter>& parameter, const Lengths& lengths) {
  if (!parameter) return {};
  Tensor tensor = staging.list(Address::input(parameter->input), parameter->values, lengths, false);
  tensor.strides[0] = 0;
  return tensor;
}

/// The input or the output, with a group as each line.
Tensor as_groups(Staging& staging, const Groups& problem, Tensor tensor) {
  Axes inner = problem.positions;
  inner.insert(inner.begin(), problem.channels[0]);
  const std::size_t operand = tensor.is_output ? kOut : kIn;
  return flattened(staging, std::move(tensor), operand, {problem.images[0], problem.groups}, inner);
}

template <Share kShare>
Verdict plan_group_norm(const NormProblem& problem, Program& program) {
  if (problem.form != NormForm::group) throw Refusal{"of the norms, it has only group_norm"};
  float_number(problem.dtype);
  Staging staging(program);
  const Lengths groups{problem.images[0].length, problem.groups.length, 1};
  std::vector<Tensor> statistics(2);
  if (problem.mean && problem.rstd)
    statistics = {staging.list(Address::output(1), *problem.mean, groups, true),
                  staging.list(Address::output(2), *problem.rstd, groups, true)};
  if (problem.size() == 0) {
    add_fill(program, statistics[0], groups, 0);
    add_fill(program, statistics[1], groups, NAN);
    staging.finish();
    return Verdict::takes();
  }
  const Lengths channels{1, problem.groups.length, problem.channels[0].length};
  const std::vector<Tensor> parameters{parameter_of(staging, problem.weight, channels),
                                       parameter_of(staging, problem.bias, channels)};
  LinesPlanner planner(program, Entry::group_norm, key_of(problem.activation), kGroupNormNeeds,
                       {groups[0], groups[1], problem.size()},
                       {as_groups(staging, problem, {Address::input(0), problem.dtype}),
                        as_groups(staging, problem, {Address::output(0), problem.dtype, {}, true})},
                       true);
  planner.tiling.channel = problem.weight || problem.bias ? volume(problem.positions) : 0;
  planner.tiling.slope = static_cast<float>(problem.activation.slope);
  planner.tiling.root_of_eps = static_cast<float>(std::min(std::sqrt(problem.eps), 0x1p127));
  const Verdict verdict =
      planner.cut(kShare, (problem.weight ? 1 : 0) + (problem.bias ? 1 : 0), problem.mean ? 2 : 0);
  if (!verdict.applies) return verdict;
  planner.add({statistics[0], statistics[1], {}}, parameters);
  staging.finish();
  return verdict;
}

/// Sums each channel of each image, then those over the images and over each group, and makes dx of the latter.
class GradientPlanner {
 public:
  GradientPlanner(const GroupNormGradProblem& problem, Program& program)
      : problem_(problem),
        program_(program),
        staging_(program),
        lines_{problem.images[0].length, problem.all_channels(), 1} {}

  void plan() {
    const Lengths channels{1, lines_[1], 1};
    const std::array results{staging_.list(Address::output(2), problem_.dbias, channels, true),
                             staging_.list(Address::output(1), problem_.dweight, channels, true)};
    if (problem_.size() == 0 || lines_[0] == 0) {
      for (const Tensor& result : results) add_fill(program_, result, channels, 0);
      return staging_.finish();
    }
    const Axes outer{problem_.images[0], {lines_[1], problem_.channels[0].stride}};
    const Tensor x = flattened(staging_, {Address::input(0), problem_.dtype}, kIn, outer, problem_.positions);
    const Tensor grad = flattened(staging_, {Address::input(1), problem_.dtype}, kIn2, outer, problem_.positions);
    const Tensor dx =
        flattened(staging_, {Address::output(0), problem_.dtype, {}, true}, kOut, outer, problem_.positions);
    const Lengths groups{lines_[0], problem_.groups.length, 1};
    const auto [mean, rstd] = statistics(groups);
    std::vector<Tensor> entries{for_each_channel(mean), for_each_channel(rstd),
                                parameter_of(staging_, problem_.weight, channels),
                                parameter_of(staging_, problem_.bias, channels)};
    for (Tensor& tensor : entries) {
      if (!tensor.is_absent()) tensor.strides.back() = 0;
    }

    std::vector<Tensor> with_sums = entries;
    for (int i = 0; i < 4; ++i)
      with_sums.emplace_back(dense_scratch(program_, DType::f32, lines_)).is_output = true;
    launch(Entry::group_norm_sums, Share::either, {x, grad}, with_sums, 4);
    for (std::size_t i = 0; i < 2; ++i) {
      sum(results[i], with_sums[4 + i], {lines_[1], {results[i].element_bytes(), kFloat}},
          {lines_[0], {0, lines_[1] * kFloat}});
      const Tensor of_groups = dense_scratch(program_, DType::f32, groups);
      sum(of_groups, with_sums[6 + i], {product_of(groups), {kFloat, problem_.channels[0].length * kFloat}},
          {problem_.channels[0].length, {0, kFloat}});
      entries.push_back(for_each_channel(of_groups));
    }
    launch(Entry::group_norm_grad, Share::chunk, {x, grad, dx}, entries, 0);
    staging_.finish();
  }

 private:
  /// The given mean and rstd or, if those were rounded, what the forward kernel measures.
  std::array<Tensor, 2> statistics(const Lengths& groups) {
    const Tensor given_rstd = staging_.list(Address::input(3), problem_.rstd, groups, false);
    if (!problem_.rounded) return {staging_.list(Address::input(2), problem_.mean, groups, false), given_rstd};
    LinesPlanner planner(program_, Entry::group_norm, kNoActivation, kGroupNormNeeds,
                         {groups[0], groups[1], problem_.size()},
                         {as_groups(staging_, problem_, {Address::input(0), problem_.dtype})}, true);
    planner.tiling.root_of_eps = static_cast<float>(std::sqrt(RoundedStatistics::kEps));
    planner.tiling.relative = static_cast<float>(problem_.rounded->relative);
    planner.tiling.absolute = static_cast<float>(problem_.rounded->absolute);
    planner.cut(Share::either, 1, 2);
    std::array measured{planner.scratch_entries(), planner.scratch_entries()};
    planner.add({{}, measured[0], measured[1], given_rstd}, {{}, {}});
    for (Tensor& tensor : measured) tensor.is_output = false;
    return measured;
  }

  Tensor for_each_channel(Tensor of_groups) {
    const Lengths lengths{lines_[0], problem_.groups.length, problem_.channels[0].length};
    of_groups.strides.back() = 0;
    staging_.replace(of_groups, lengths, {2, 1, 0});
    of_groups.strides = {of_groups.strides[0], of_groups.element_bytes(), 0};
    return of_groups;
  }

  void sum(const Tensor& to, const Tensor& from, const Axis& kept, const Axis& reduced) {
    add_reduction(program_, to.address, from.address,
                  {std::nullopt, 0, DType::f32, to.dtype, {kept}, {reduced}, 0});
  }

  void launch(Entry entry, Share share, std::vector<Tensor> tensors, const std::vector<Tensor>& entries,
              int64_t outputs) {
    LinesNeeds needs = kGroupNormGradNeeds;
    if (problem_.activation.kind == Activation::Kind::none) needs.tiles = 2;
    LinesPlanner planner(program_, entry, key_of(problem_.activation), needs,
                         {lines_[0], lines_[1], volume(problem_.positions)}, std::move(tensors));
    planner.tiling.slope = static_cast<float>(problem_.activation.slope);
    planner.tiling.weight_of_element = 1 / static_cast<float>(problem_.size());
    planner.cut(share, std::ssize(entries) - outputs, outputs);
    planner.add(entries);
  }

  const GroupNormGradProblem& problem_;
  Program& program_;
  Staging staging_;
  Lengths lines_;
};

Verdict plan_gradient(const GroupNormGradProblem& problem, Program& program) {
  float_number(problem.dtype);
  GradientPlanner(problem, program).plan();
  return Verdict::takes();
}

constexpr auto kStrategies = std::to_array({
    strategy<NormProblem, plan_group_norm<Share::resident>>("two_pass"),
    strategy<NormProblem, plan_group_norm<Share::streamed>>("welford"),
});

constexpr std::array kGradients{strategy<GroupNormGradProblem, plan_gradient>("channels")};

}  // namespace

template <>
Strategies<NormProblem> strategies() {
  return kStrategies;
}

template <>
Strategies<GroupNormGradProblem> strategies() {
  return kGradients;
}

}  // namespace tilewright::ascend
