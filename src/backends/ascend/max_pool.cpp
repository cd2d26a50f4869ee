#include "backends/ascend/max_pool.h"

#include "backends/ascend/strategies.h"

namespace tilewright::ascend {
namespace {

// From this many taps on, a window keeps the vector unit busy by itself.
constexpr int64_t kBigWindow = 512;

class Search {
 public:
  Search(const Pooling& pooling, Program& program, Tensor x, Tensor y, Tensor indices)
      : pooling_(pooling),
        program_(program),
        x_(std::move(x)),
        y_(std::move(y)),
        indices_(std::move(indices)),
        windows_(along_axes(pooling, &WindowAxis::windows)),
        order_(order_of((y_.is_absent() ? indices_ : y_).strides)) {
    const Number number = number_of(pooling.dtype);
    if (number == Number::none || number > Number::i16)
      throw Refusal{"pooling takes floats of 16 and 32 bits, int8, uint8 and int16"};
    if (!indices_.is_absent()) check_indices_fit(pooling);
    for (const WindowAxis& axis : pooling.axes) taps_.push_back(axis.most_taps());
  }

  Verdict big_windows() const {
    const WindowAxis& last = pooling_.axes[kWidth];
    if (taps_[kWidth] > 1 && (last.dilation > 1 || x_.strides[kWidth] != x_.element_bytes()))
      return Verdict::cannot("the cells of a window's rows are not adjacent");
    // The pipes drain between tiles, which costs about a window.
    const auto time_of = [&](const Lengths& tile) {
      return ceil_div(grid_of(windows_, tile).tiles, program_.vector_cores) * (product_of(tile) + 1);
    };
    Lengths tile(kPoolAxes, 1);
    for (int64_t cells = 2; cells <= kRepeatLanes; ++cells)
      tile = std::min(tile, tile_in_order(windows_, order_, cells),
                      [&](const Lengths& a, const Lengths& b) { return time_of(a) < time_of(b); });
    program_.add(fitted(program_, std::min(taps_[kHeight] * taps_[kWidth], program_.chip.ub_bytes),
                        [&](int64_t taps) { return big_step(tile, taps); }));
    return taps_[kHeight] * taps_[kWidth] >= kBigWindow ? Verdict::takes()
                                                        : Verdict::passes("the windows are small");
  }

  /// A tile of many windows comes before loading all their taps at once.
  Verdict small_windows() const {
    // UB would not bound how far apart a tile's windows are on an axis of one cell, and it visits each tap between
    // them.
    Lengths together = windows_;
    for (const std::size_t axis : {kDepth, kHeight, kWidth}) {
      if (pooling_.axes[axis].length == 1) together[axis] = 1;
    }
    const int64_t most = cells_for_balance(program_, product_of(together), kFloat);
    Lengths kernel = along_axes(pooling_, &WindowAxis::kernel);
    for (int64_t taps = std::min(product_of(kernel), program_.chip.ub_bytes);; taps /= 2) {
      const Lengths at_once = tile_in_order(kernel, {kWidth, kHeight, kDepth}, taps);
      const auto step = largest_that_fits(
          program_, most, taps > 1 ? std::min(most, kRepeatLanes / 2) : 1,
          [&](int64_t cells) { return small_step(tile_in_order(together, order_, cells), at_once); });
      if (step) program_.add(*step);
      if (step) return Verdict::takes();
      if (taps == 1) return Verdict::cannot("not even the smallest tile fits the local memory");
    }
  }

 private:
  PoolTiling start(Step& step, const Lengths& tile) const {
    PoolTiling t{};
    t.grid = grid_of(windows_, tile);
    describe_axes(pooling_, t.axes);
    t.x = operand_for(x_);
    t.y = operand_for(y_);
    t.indices = operand_for(indices_);
    Operand& first = y_.is_absent() ? t.indices : t.y;
    lay_out({&first, indices_.is_absent() ? &t.y : &t.indices}, order_, tile, wholes(tile, windows_));
    if (y_.is_absent()) {
      t.y = t.indices;
      t.y.number = Number::none;
    }
    t.values_out = step.reserve("values", y_.is_absent() ? 0 : 2, t.y.lanes * y_.element_bytes());
    t.indices_out = step.reserve("indices", indices_.is_absent() ? 0 : 2, t.y.lanes * indices_.element_bytes());
    t.work = step.reserve("winners", 3, t.y.lanes * kFloat);
    return t;
  }

  void reserve_halves(Step& step, PoolTiling& t, int64_t lanes) const {
    t.halves = step.reserve("halves", x_.element_bytes() == 1 ? 1 : 0, 2 * std::max(lanes, t.y.lanes));
  }

  Step big_step(const Lengths& tile, int64_t taps) const {
    Step step{Entry::max_pool_big, 0, {x_.address, y_.address, indices_.address}};
    PoolTiling t = start(step, tile);
    const Lengths piece = tile_in_order(taps_, {kWidth, kHeight}, taps);
    t.axes[kHeight].at_once = piece[kHeight];
    t.axes[kWidth].at_once = piece[kWidth];
    const int64_t lanes =
        round_up(piece[kHeight] * round_up(piece[kWidth], kBlockBytes / x_.element_bytes()), kRepeatLanes);
    t.in = step.reserve("input", 2, lanes * x_.element_bytes());
    t.wide = step.reserve("piece", 3, lanes * kFloat);
    t.masks = step.reserve("mask", 1, lanes / 8);
    reserve_halves(step, t, lanes);
    step.set_tiling(t);
    return step;
  }

  Step small_step(const Lengths& tile, const Lengths& at_once) const {
    Step step{Entry::max_pool, 0, {x_.address, y_.address, indices_.address, Address::tables()}};
    PoolTiling t = start(step, tile);
    Lengths reach;
    Lengths extents;
    std::vector<bool> is_whole;
    int64_t tables = 2;
    for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
      WindowAxis some = pooling_.axes[axis];
      const bool overhangs = some.before > 0 || some.end_of_whole({0, some.windows}) < some.windows;
      is_whole.push_back(tile[axis] == some.windows && at_once[axis] == some.kernel &&
                         some.length / 2 < some.reach(some.windows));
      some.kernel = at_once[axis];
      reach.push_back(std::min(some.reach(tile[axis]), program_.chip.ub_bytes));
      extents.push_back(is_whole[axis] ? some.length : std::min(reach[axis], some.length));
      t.axes[axis].is_whole = is_whole[axis] ? 1 : 0;
      t.axes[axis].at_once = at_once[axis];
      t.axes[axis].coordinates = overhangs && tile[axis] > 1 ? tables++ : 0;
    }
    lay_out({&t.x}, order_of(x_.strides), extents, is_whole);
    // The lanes of taps in the padding are masked, but must still be within the buffer.
    int64_t last = 0;
    for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
      t.slack += std::min(t.axes[axis].before, reach[axis] - 1) * t.x.local[axis];
      last += (reach[axis] - 1) * t.x.local[axis];
    }
    t.slack = round_up(t.slack, kRepeatLanes);
    const int64_t lanes = std::min<int64_t>(t.slack + std::max(last + 1, t.x.lanes), INT32_MAX);
    t.in = step.reserve("input", 2, lanes * x_.element_bytes());
    t.wide = step.reserve("widened input", pooling_.dtype == DType::f32 ? 0 : 1, lanes * kFloat);
    t.masks = step.reserve("masks", 3, t.y.lanes / 8);
    reserve_halves(step, t, t.x.lanes);
    t.tables = add_tables(step, t.axes, t.y, tile, true,
                          [x = t.x, axes = pooling_.axes, table = GatherTable{program_.is_950(), kFloat}](
                              std::byte* entries, int64_t lane, const Lengths& window) {
                            int64_t source = 0;
                            for (std::size_t axis = 0; axis < kPoolAxes; ++axis)
                              source += window[axis] * axes[axis].stride * x.local[axis];
                            table.set(entries, lane, source);
                          });
    step.set_tiling(t);
    return step;
  }

  const Pooling& pooling_;
  Program& program_;
  Tensor x_;
  Tensor y_;
  Tensor indices_;
  Lengths windows_;
  std::vector<std::size_t> order_;
  Lengths taps_;
};

template <WindowSize size>
Verdict plan_pool(const MaxPoolProblem& problem, Program& program) {
  const Tensor indices =
      problem.index_dtype ? tensor_of(Address::output(1), *problem.index_dtype, problem.indices) : Tensor{};
  return find_winners(size, problem, program, tensor_of(Address::input(0), problem.dtype, problem.x),
                      tensor_of(Address::output(0), problem.dtype, problem.y), indices);
}

constexpr auto kPools = std::to_array({
    strategy<MaxPoolProblem, plan_pool<WindowSize::big>>("big_windows"),
    strategy<MaxPoolProblem, plan_pool<WindowSize::small>>("small_windows"),
});

}  // namespace

Verdict find_winners(WindowSize size, const Pooling& pooling, Program& program, Tensor x, Tensor y,
                     Tensor indices) {
  const Search search(pooling, program, std::move(x), std::move(y), std::move(indices));
  return size == WindowSize::big ? search.big_windows() : search.small_windows();
}

template <>
Strategies<MaxPoolProblem> strategies() {
  return kPools;
}

}  // namespace tilewright::ascend
