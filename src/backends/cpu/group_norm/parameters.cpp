#include "backends/cpu/group_norm/parameters.h"

#include <cstring>

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {

Parameters::Parameters(const Groups& problem, LinesAre lines, const Target& target)
    : sums_(sum_dtype(problem.dtype)),
      channels_(problem.all_channels()),
      repeats_(lines == LinesAre::groups ? volume(problem.positions) : 1),
      pitch_(array_pitch(sums_, channels_ * repeats_)),
      kernels_(kernels_for<GroupNormKernels>(target).statistics(sums_)) {
  for (std::size_t which = 0; which < given_.size(); ++which) {
    if (const auto& parameter = which == 0 ? problem.weight : problem.bias) {
      given_[which] = Given{parameter->input, List(parameter->values, sums_, target)};
    }
  }
}

Arrays Parameters::prepare(const Launch& launch, std::byte* workspace) const {
  const Arrays arrays{workspace, pitch_};
  for (std::size_t which = 0; which < given_.size(); ++which) {
    const std::optional<Given>& given = given_[which];
    if (!given) {
      fill_array(arrays[which], sums_, channels_ * repeats_, which == 0 ? 1 : 0);
      continue;
    }
    std::byte* const per_channel = arrays[repeats_ > 1 ? given_.size() : which];
    given->list.read(launch.input(given->input), {0, channels_}, per_channel);
    if (repeats_ > 1) kernels_.spread(per_channel, arrays[which], channels_, repeats_);
  }
  return arrays;
}

void Parameters::deal(Arrays prepared, Range channels, Arrays to) const {
  const int64_t bytes = size_of(sums_);
  for_each_period(channels, channels_, [&](int64_t done, int64_t channel, int64_t count) {
    for (std::size_t which = 0; which < given_.size(); ++which) {
      std::memcpy(to[which] + done * bytes, prepared[which] + channel * bytes, count * bytes);
    }
  });
}

}  // namespace tilewright::cpu
