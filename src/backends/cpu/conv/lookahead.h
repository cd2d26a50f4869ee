// Lists the boxes that the next tile will stage or write, for the micro-kernels to prefetch.
#pragma once

#include <cstdlib>

#include "backends/cpu/conv/buffers.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/gemm/prefetch_lister.h"

namespace tilewright::cpu {

/// Whether x and the result are too large to be found in the last cache.
inline bool exceeds_last_cache(const ConvProblem& problem, const Target& target) {
  auto read = static_cast<double>(problem.in_channels);
  auto written = static_cast<double>(problem.out_channels);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    read *= static_cast<double>(problem.in_length(i));
    written *= static_cast<double>(problem.out_length(i));
  }
  return (read + written) * static_cast<double>(problem.images * problem.groups * size_of(problem.dtype)) >
         static_cast<double>(target.l3_bytes) / 2;
}

class Lookahead : public PrefetchLister {
 public:
  using PrefetchLister::PrefetchLister;

  void add(const std::byte* tensor, const DataStrides& strides, const Box& box) {
    BoxAxes axes;
    int64_t origin = box.offset(strides);
    const auto add_axis = [&](int64_t length, int64_t stride) {
      axes.add(length, std::abs(stride), std::abs(stride));
      origin += std::min<int64_t>((length - 1) * stride, 0);
    };
    add_axis(box.images.count, strides.image);
    add_axis(box.groups.count, strides.group);
    add_axis(box.channels.count, strides.channel);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      origin += box.cells[i].first * strides.cell[i];
      add_axis(box.cells[i].count, strides.cell[i]);
    }
    const Axis inner = axes.take();
    if (inner.stride[kIn] > kLineBytes) return;
    const Axis runs = axes.take();
    axes.for_each([&](const Offsets& at) {
      add_runs(tensor + origin + at[kIn], (inner.length - 1) * inner.stride[kIn], runs.length, runs.stride[kIn]);
    });
  }
};

}  // namespace tilewright::cpu
