#include "backends/cpu/norm/parameters.h"

#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {
namespace {

int64_t borrowed_alignment(const Groups& problem, const Target& target) {
  // For this many rows, a copy costs less than loads that cross cache lines.
  constexpr int64_t kManyImages = 32;
  // Reading a list cleans its NaNs, whose payloads could otherwise round to numbers in 16 bits.
  if (size_of(problem.dtype) == 2 || volume(problem.positions) > 1) return 0;
  return volume(problem.images) < kManyImages ? 1 : target.vector_bytes();
}

}  // namespace

ParameterList::ParameterList(const std::optional<Groups::Parameter>& parameter, double otherwise, DType sums,
                             const Target& target)
    : otherwise_(otherwise), sums_(sums) {
  if (!parameter) return;
  const Strided& values = parameter->values;
  list_.emplace(values, sums, target);
  input_ = parameter->input;
  is_array_ = values.dtype() == sums && values.axes().size() == 1 && values.step() == size_of(sums);
}

void ParameterList::read(const Launch& launch, Range entries, std::byte* array) const {
  list_ ? list_->read(launch.input(input_), entries, array) : fill_array(array, sums_, entries.count, otherwise_);
}

Parameters::Parameters(const Groups& problem, LinesAre lines, bool may_borrow, const Target& target)
    : lists_{ParameterList(problem.weight, 1, sum_dtype(problem.dtype), target),
             ParameterList(problem.bias, 0, sum_dtype(problem.dtype), target)},
      sums_(sum_dtype(problem.dtype)),
      channels_(problem.all_channels()),
      repeats_(lines == LinesAre::groups ? volume(problem.positions) : 1),
      pitch_(lines == LinesAre::groups || volume(problem.images) > 1 ? array_pitch(sums_, channels_ * repeats_)
                                                                     : 0),
      borrowed_alignment_(may_borrow ? borrowed_alignment(problem, target) : 0),
      kernels_(kernels_for<NormKernels>(target).statistics(sums_)) {}

CellFactors Parameters::prepare(const Launch& launch, std::byte* workspace) const {
  const Arrays arrays{workspace, pitch_};
  CellFactors prepared{arrays[0], arrays[1]};
  for (std::size_t which = 0; pitch_ > 0 && which < lists_.size(); ++which) {
    const std::byte* const input = borrowed_alignment_ > 0 ? lists_[which].as_array(launch) : nullptr;
    if (input != nullptr && bytes_to_line_start(input) % borrowed_alignment_ == 0) {
      prepared[which] = input;
      continue;
    }
    std::byte* const per_channel = arrays[repeats_ > 1 ? lists_.size() : which];
    lists_[which].read(launch, {0, channels_}, per_channel);
    if (repeats_ > 1) kernels_.spread(per_channel, arrays[which], channels_, repeats_);
  }
  return prepared;
}

void Parameters::deal(const Launch& launch, const CellFactors& prepared, Range channels, Arrays to) const {
  const int64_t bytes = size_of(sums_);
  for (std::size_t which = 0; which < lists_.size(); ++which) {
    if (pitch_ == 0 || !lists_[which].is_given()) {
      lists_[which].read(launch, channels, to[which]);
      continue;
    }
    for_each_period(channels, channels_, [&](int64_t done, int64_t channel, int64_t count) {
      std::memcpy(to[which] + done * bytes, prepared[which] + channel * bytes, count * bytes);
    });
  }
}

}  // namespace tilewright::cpu
