// What max pooling and its gradients share. They take any strides.
#pragma once

#include <algorithm>

#include "backends/ascend/staging.h"
#include "backends/ascend/tiling/max_pool.h"
#include "ops/pool.h"

namespace tilewright::ascend {

inline Tensor tensor_of(Address address, DType dtype, const PoolIndex& strides) {
  return {address, dtype, {strides.begin(), strides.end()}};
}

inline Operand operand_for(const Tensor& tensor) {
  return operand_of(tensor.element_bytes(), tensor.strides,
                    tensor.is_absent() ? Number::none : number_of(tensor.dtype));
}

inline Lengths along_axes(const Pooling& pooling, int64_t WindowAxis::* count) {
  Lengths lengths;
  for (const WindowAxis& axis : pooling.axes) lengths.push_back(axis.*count);
  return lengths;
}

inline void describe_axes(const Pooling& pooling, WindowTiling (&axes)[kWindowAxes]) {
  int64_t step = pooling.steps.cell;
  for (std::size_t index = kPoolAxes; index-- > 0;) {
    const WindowAxis& axis = pooling.axes[index];
    axes[index] = {axis.length,
                   axis.windows,
                   axis.kernel,
                   axis.stride,
                   axis.dilation,
                   axis.before,
                   index == kImage     ? pooling.steps.image
                   : index == kChannel ? pooling.steps.channel
                                       : step,
                   0,
                   1,
                   0};
    if (index > kDepth) step *= axis.length;
  }
}

inline void check_indices_fit(const Pooling& pooling) {
  WindowTiling axes[kWindowAxes];
  describe_axes(pooling, axes);
  int64_t last = 0;
  for (const WindowTiling& axis : axes) last += (axis.length - 1) * axis.index_step;
  if (last >= INT32_MAX) throw Refusal{"the vector unit's indices have 31 bits"};
}

/// The tables that both kernels start with, and then the coordinates of the axes that ask for them.
template <class Place>
Buffer add_tables(Step& step, const WindowTiling (&tiling)[kWindowAxes], const Operand& lanes, const Lengths& tile,
                  bool counts_windows, Place place) {
  std::array<WindowTiling, kPoolAxes> axes;
  std::ranges::copy(tiling, axes.begin());
  const int64_t count =
      std::max<int64_t>(std::ranges::max(axes, {}, &WindowTiling::coordinates).coordinates + 1, 2);
  const Buffer tables = step.reserve("tables", count, lanes.lanes * kFloat);
  step.add_table(count * tables.bytes, [=](std::byte* entries) {
    for_each_lane(lanes, tile, [&](int64_t lane, const Lengths& at) {
      std::uint64_t index = 0;
      for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
        index += static_cast<std::uint64_t>(at[axis] * (counts_windows ? axes[axis].stride : 1)) *
                 static_cast<std::uint64_t>(axes[axis].index_step);
        if (axes[axis].coordinates > 0)
          set_entry(entries + axes[axis].coordinates * tables.bytes, lane, static_cast<float>(at[axis]));
      }
      set_entry(entries + tables.bytes, lane, static_cast<std::uint32_t>(index));
      place(entries, lane, at);
    });
  });
  return tables;
}

enum class WindowSize : bool { small, big };

/// Adds the step that finds each window's winner. Either result may be absent.
Verdict find_winners(WindowSize size, const Pooling& pooling, Program& program, Tensor x, Tensor y, Tensor indices);

}  // namespace tilewright::ascend
