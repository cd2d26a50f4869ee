// The gradients of max pooling. That of x first finds the winners, in the workspace.
#include "backends/ascend/max_pool.h"
#include "backends/ascend/strategies.h"

namespace tilewright::ascend {
namespace {

/// Sends each window's gradient to its winner.
class Routing {
 public:
  Routing(const Pooling& pooling, Program& program, Tensor grad, Tensor indices, Tensor dx)
      : pooling_(pooling),
        program_(program),
        grad_(std::move(grad)),
        indices_(std::move(indices)),
        dx_(std::move(dx)),
        cells_(along_axes(pooling, &WindowAxis::length)) {
    float_number(pooling.dtype);
  }

  Verdict by_scatter() const {
    return program_.is_950() ? in_vectors(kPoolGradByScatter) : Verdict::cannot("the 910B has no scatter");
  }
  Verdict by_gather() const { return in_vectors(kPoolGradByGather); }
  Verdict by_either() const { return in_vectors(program_.is_950() ? kPoolGradByScatter : kPoolGradByGather); }

  /// With `x`, threads find the winners too.
  Verdict by_threads(const std::optional<Tensor>& x = {}) const {
    if (!program_.is_950()) return Verdict::cannot("the 910B has no SIMT");
    const auto add = [&](PoolSimtKey key, const Tensor& source, const Tensor& result, const Lengths& lengths) {
      PoolSimtTiling t{grid_of(lengths, tile_in_order(lengths, order_of(result.strides), kSimtThreads)),
                       {},
                       operand_for(source),
                       operand_for(indices_),
                       operand_for(dx_)};
      describe_axes(pooling_, t.axes);
      Step step{Entry::max_pool_simt, key, {source.address, indices_.address, dx_.address}};
      step.set_tiling(t);
      program_.add(std::move(step));
    };
    if (x) add(kFindWinners, *x, indices_, along_axes(pooling_, &WindowAxis::windows));
    add(kAddWinnings, grad_, dx_, cells_);
    return Verdict::takes();
  }

 private:
  Verdict in_vectors(PoolGradKey key) const {
    check_indices_fit(pooling_);
    const auto step = largest_that_fits(program_, cells_for_balance(program_, product_of(cells_), kFloat), 1,
                                        [&](int64_t cells) { return step_for(key, cells); });
    if (!step) return Verdict::cannot("the windows over one cell do not fit the local memory");
    program_.add(*step);
    return Verdict::takes();
  }

  Step step_for(PoolGradKey key, int64_t cells) const {
    Step step{Entry::max_pool_grad, key, {grad_.address, indices_.address, dx_.address, Address::tables()}};
    const std::vector<std::size_t> order = order_of(dx_.strides);
    const bool gathers = key == kPoolGradByGather;
    Lengths tile = tile_in_order(cells_, order, cells);
    PoolGradTiling t{};
    describe_axes(pooling_, t.axes);
    Lengths extents;
    Lengths terms;
    int64_t tables = 2;
    for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
      const WindowAxis& along = pooling_.axes[axis];
      // Tiles that all lie alike under their windows share their places.
      if (tile[axis] < along.length && tile[axis] > along.stride) tile[axis] = round_down(tile[axis], along.stride);
      extents.push_back(along.most_windows_over(tile[axis]));
      terms.push_back(along.most_windows_over(1));
      t.axes[axis].is_whole = tile[axis] == along.length && extents[axis] == along.windows ? 1 : 0;
      t.axes[axis].at_once = terms[axis];
      t.axes[axis].coordinates = gathers && axis >= kDepth && tile[axis] > 1 ? tables++ : 0;
    }
    t.grid = grid_of(cells_, tile);
    t.grad = operand_for(grad_);
    t.indices = operand_for(indices_);
    t.dx = operand_for(dx_);
    std::vector<bool> is_whole;
    for (const WindowTiling& axis : t.axes) is_whole.push_back(axis.is_whole != 0);
    lay_out({&t.grad, &t.indices}, order_of(grad_.strides), extents, is_whole);
    lay_out({&t.dx}, order, tile, wholes(tile, cells_));
    for (std::size_t axis = 0; gathers && axis < kPoolAxes; ++axis)
      t.slack += (std::min(terms[axis], program_.chip.ub_bytes) - 1) * t.grad.local[axis];
    t.slack = round_up(std::min<int64_t>(t.slack, INT32_MAX), kRepeatLanes);

    t.grad_in = step.reserve("grad", 2, t.grad.lanes * grad_.element_bytes());
    t.indices_in = step.reserve("indices", 2, t.grad.lanes * indices_.element_bytes());
    t.out = step.reserve("output", 2, t.dx.lanes * dx_.element_bytes());
    t.windows = step.reserve("windows", 2, (t.slack + t.grad.lanes) * kFloat);
    t.sum = reserve_summation(step, "sums", product_of(terms), t.dx.lanes);
    if (gathers) {
      t.work = step.reserve("places", tables, t.dx.lanes * kFloat);
      t.masks = step.reserve("masks", 2, t.dx.lanes / 8);
      t.tables = add_tables(
          step, t.axes, t.dx, tile, false, [grad = t.grad](std::byte* entries, int64_t lane, const Lengths& cell) {
            set_entry(
                entries, lane,
                static_cast<float>(cell[kImage] * grad.local[kImage] + cell[kChannel] * grad.local[kChannel]));
          });
    }
    step.set_tiling(t);
    return step;
  }

  const Pooling& pooling_;
  Program& program_;
  Tensor grad_;
  Tensor indices_;
  Tensor dx_;
  Lengths cells_;
};

struct Gradient {
  Gradient(const MaxPoolGradProblem& problem, Program& program, DType index_dtype)
      : x(tensor_of(Address::input(0), problem.dtype, problem.x)),
        grad(tensor_of(Address::input(1), problem.dtype, problem.grad)),
        winners(
            dense_scratch(program, index_dtype, along_axes(problem, &WindowAxis::windows), order_of(grad.strides))),
        routing(problem, program, grad, winners, tensor_of(Address::output(0), problem.dtype, problem.dx)) {}

  Tensor x;
  Tensor grad;
  Tensor winners;
  Routing routing;
};

template <WindowSize size>
Verdict plan_grad(const MaxPoolGradProblem& problem, Program& program) {
  const Gradient gradient(problem, program, DType::i32);
  const Verdict found = find_winners(size, problem, program, gradient.x, {}, gradient.winners);
  const Verdict routed = gradient.routing.by_either();
  return routed.applies ? found : routed;
}

Verdict plan_grad_by_threads(const MaxPoolGradProblem& problem, Program& program) {
  const Gradient gradient(problem, program, DType::i64);
  return gradient.routing.by_threads(gradient.x);
}

Routing routing_of(const ArgmaxGradProblem& problem, Program& program) {
  return {problem, program, tensor_of(Address::input(0), problem.dtype, problem.grad),
          tensor_of(Address::input(1), problem.index_dtype.value_or(DType::i64), problem.indices),
          tensor_of(Address::output(0), problem.dtype, problem.dx)};
}

Verdict plan_scatter(const ArgmaxGradProblem& problem, Program& program) {
  return routing_of(problem, program).by_scatter();
}
Verdict plan_gather(const ArgmaxGradProblem& problem, Program& program) {
  return routing_of(problem, program).by_gather();
}
Verdict plan_threads(const ArgmaxGradProblem& problem, Program& program) {
  return routing_of(problem, program).by_threads();
}

constexpr auto kGradients = std::to_array({
    strategy<MaxPoolGradProblem, plan_grad<WindowSize::big>>("big_windows"),
    strategy<MaxPoolGradProblem, plan_grad<WindowSize::small>>("small_windows"),
    strategy<MaxPoolGradProblem, plan_grad_by_threads>("per_element"),
});

constexpr auto kArgmaxGradients = std::to_array({
    strategy<ArgmaxGradProblem, plan_scatter>("scatter"),
    strategy<ArgmaxGradProblem, plan_gather>("gather"),
    strategy<ArgmaxGradProblem, plan_threads>("per_element"),
});

}  // namespace

template <>
Strategies<MaxPoolGradProblem> strategies() {
  return kGradients;
}

template <>
Strategies<ArgmaxGradProblem> strategies() {
  return kArgmaxGradients;
}

}  // namespace tilewright::ascend
