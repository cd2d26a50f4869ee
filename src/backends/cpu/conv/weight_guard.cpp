#include "backends/cpu/conv/weight_guard.h"

#include <cmath>

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

// Weights, cells and their products are kept between these two. The transforms magnify a number less than 2^27
// times. Rounding to a subnormal number errs by 2^-150, which a long sum and the transforms magnify to about
// 2^-140.
constexpr float kLargest = 0x1p100F;
constexpr float kSmallest = 0x1p-115F;

/// The rounding errors of a shorter sum stay small even where they all have one sign.
constexpr int64_t kManyTerms = 8;

/// The errors of a sum of equal terms were up to this many times those of a sum of differing ones.
constexpr float kWeightOfRepeats = 3.5F;

}  // namespace

WeightGuard::WeightGuard(const Panels& plain, int64_t taps, const Form& form, const Target& target)
    : panels_(plain),
      taps_(taps),
      channels_(plain.rows / taps),
      form_(form),
      kernels_(&kernels_for<GuardKernels>(target)) {}

/// Whether no filter reads some channel with that tap, although one reads it with another.
bool WeightGuard::has_skipped_channel(const std::byte* panel, int64_t width, int64_t tap) const {
  const auto is_read = [&](int64_t some_tap, int64_t channel) {
    const float* const row = reinterpret_cast<const float*>(panel) + (some_tap * channels_ + channel) * width;
    return row[0] != 0 || std::any_of(row, row + width, [](float weight) { return weight != 0; });
  };
  // A skipped tap has a neighbour that is not skipped, unless all are.
  for (int64_t channel = 0; channel < channels_; ++channel) {
    if (!is_read(tap, channel) && is_read((tap + 1) % taps_, channel)) return true;
  }
  return false;
}

/// Whether the weights that equal one of the four channels before them make up half of that tap.
bool WeightGuard::repeats_itself(const std::byte* panel, int64_t width, int64_t filter, int64_t inner_tap) const {
  // Terms that differ by less than this share are rounded nearly alike.
  constexpr float kTolerance = 0x1p-14F;
  float repeated = 0;
  float all = 0;
  std::array<float, 4> recent{};
  for (int64_t tap = inner_tap; tap < taps_; tap += taps_ / form_.plain_taps) {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const float weight = reinterpret_cast<const float*>(panel)[(tap * channels_ + channel) * width + filter];
      float distance = std::abs(weight);
      for (const float other : recent) distance = std::min(distance, std::abs(weight - other));
      repeated += distance <= kTolerance * std::abs(weight) ? std::abs(weight) : 0;
      all += std::abs(weight);
      recent = {weight, recent[0], recent[1], recent[2]};
    }
  }
  return 2 * repeated > all;
}

SafeRange WeightGuard::inspect_panel(const std::byte* panel, int64_t width) const {
  const int64_t row_bytes = width * panels_.lane_bytes;
  const int64_t inner_taps = taps_ / form_.plain_taps;
  PerFilter absolute{};
  PerFilter dominant{};
  std::array<int64_t, PerFilter{}.size()> dominant_tap{};
  PerFilter least_tap;
  least_tap.fill(1);
  for (int64_t inner = 0; inner < inner_taps; ++inner) {
    PerFilter running{};
    for (int64_t tap = inner; tap < taps_; tap += inner_taps) {
      TapSurvey survey;
      kernels_->survey_tap(panel + tap * channels_ * row_bytes, channels_, row_bytes, form_.balanced_kc, survey);
      if (has_skipped_channel(panel, width, tap)) return {};
      for (int64_t filter = 0; filter < width; ++filter) {
        absolute[filter] += survey.absolute[filter];
        running[filter] += survey.running[filter];
        least_tap[filter] = std::min(least_tap[filter], survey.fractional[filter]);
      }
    }
    for (int64_t filter = 0; filter < width; ++filter) {
      dominant_tap[filter] = running[filter] > dominant[filter] ? inner : dominant_tap[filter];
      dominant[filter] = std::max(dominant[filter], running[filter]);
    }
  }

  const bool limits_dominance = form_.most_dominance < 1 && channels_ * form_.plain_taps > kManyTerms;
  SafeRange safe{kSmallest, kLargest};
  for (int64_t filter = 0; filter < width; ++filter) {
    if (absolute[filter] == 0) continue;
    if (!(absolute[filter] <= kLargest) || least_tap[filter] < kSmallest) return {};
    const float limit = form_.most_dominance * absolute[filter];
    if (limits_dominance && kWeightOfRepeats * dominant[filter] > limit &&
        (dominant[filter] > limit || repeats_itself(panel, width, filter, dominant_tap[filter])))
      return {};
    safe = {std::max(safe.least, kSmallest / least_tap[filter]), std::min(safe.most, kLargest / absolute[filter])};
  }
  return safe;
}

void WeightGuard::inspect(const std::byte* plain, std::byte* findings, const Launch& launch, int workers) const {
  const int64_t count = panels_.sets * panels_.per_set();
  parallel_for(
      launch, static_cast<int>(std::min<int64_t>(workers, count)), count, [&](int, int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t panel = index % panels_.per_set();
          reinterpret_cast<SafeRange*>(findings)[index] =
              inspect_panel(plain + panels_.offset(index / panels_.per_set(), panel), panels_.width_of(panel));
        }
      });
}

SafeRange WeightGuard::safe_range(const std::byte* findings, int64_t group) const {
  // All the group's panels count, or else a result's bits would depend on which of them its tile holds.
  SafeRange safe{0, kLargest};
  for (const SafeRange& own :
       std::span(reinterpret_cast<const SafeRange*>(findings) + group * panels_.per_set(), panels_.per_set()))
    safe = {std::max(safe.least, own.least), std::min(safe.most, own.most)};
  return safe;
}

}  // namespace tilewright::cpu
