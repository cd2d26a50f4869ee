#include "backends/cpu/conv/sliding/channel_packer.h"

#include <algorithm>

#include "backends/cpu/arena.h"
#include "backends/cpu/conv/arithmetic.h"
#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {

ChannelPacker::ChannelPacker(const Convolution& problem, const Target& target)
    : strides_(problem.weight),
      out_channels_(problem.out_channels),
      channels_(problem.groups * problem.out_channels),
      lanes_(target.vector_bytes() / size_of(DType::f32)),
      stored_bytes_(size_of(problem.dtype)),
      terms_(problem.in_channels * problem.taps()),
      panel_bytes_(terms_ * target.vector_bytes()),
      pack_matrix_(kernels_for<PackKernels>(target).widening(problem.dtype)),
      mover_(stored_bytes_, target),
      widen_(cast_between(problem.dtype, DType::f32, target)) {
  int64_t step = lanes_ * stored_bytes_;
  for (std::size_t i = kSpatialAxes; i-- > 0; step *= problem.axes[i].kernel)
    filter_.add(problem.axes[i].kernel, step, strides_.tap[i]);
  filter_.add(problem.in_channels, step, strides_.in);
  const Axis run = BoxAxes(filter_).take();
  if (run.length == terms_ && (out_channels_ == 1 || strides_.group == out_channels_ * strides_.out))
    matrix_ = BlockIn{nullptr, run.stride[kIn], out_channels_ == 1 ? strides_.group : strides_.out};
}

int64_t ChannelPacker::bytes() const { return memory_product(panels(), panel_bytes_); }

void ChannelPacker::pack(const std::byte* weight, Range panels, std::byte* to, std::byte* scratch) const {
  for (int64_t panel = panels.first; panel < panels.end(); ++panel, to += panel_bytes_) {
    const int64_t channel = std::min(panel * lanes_, channels_ - lanes_);
    if (matrix_) {
      pack_matrix_({weight + channel * matrix_->column_stride, matrix_->row_stride, matrix_->column_stride}, terms_,
                   lanes_, to, lanes_ * size_of(DType::f32));
    } else {
      gather(weight, channel, widen_ != nullptr ? scratch : to);
      if (widen_ != nullptr) widen_(scratch, to, terms_ * lanes_);
    }
  }
}

void ChannelPacker::gather(const std::byte* weight, int64_t first_channel, std::byte* to) const {
  // The lanes hold the end of one group, some whole groups, and the start of another.
  for (int64_t lane = 0; lane < lanes_;) {
    const int64_t group = (first_channel + lane) / out_channels_;
    const int64_t channel = (first_channel + lane) % out_channels_;
    const int64_t count = std::min(out_channels_ - channel, lanes_ - lane);
    const int64_t groups = count == out_channels_ ? (lanes_ - lane) / count : 1;
    mover_.move(
        BoxAxes(filter_).add(groups, count * stored_bytes_, strides_.group).add(count, stored_bytes_, strides_.out),
        weight + (group * strides_.group + channel * strides_.out), to + lane * stored_bytes_);
    lane += groups * count;
  }
}

}  // namespace tilewright::cpu
