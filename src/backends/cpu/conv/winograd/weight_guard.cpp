#include "backends/cpu/conv/winograd/weight_guard.h"

#include <bit>
#include <cmath>

#include "backends/cpu/conv/winograd/border_taps.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/gemm/k_blocks.h"

namespace tilewright::cpu {
namespace {

constexpr float kPromise = 2e-5F;

// Weights, cells and their products are kept between these two. The transforms magnify a number less than 2^27
// times. Rounding to a subnormal number errs by 2^-150, which a long sum and the transforms magnify to about
// 2^-140.
constexpr float kLargest = 0x1p100F;
constexpr float kSmallest = 0x1p-115F;

/// Real data seldom needs more. Without a limit, a patch's errors could approach the promised bound needlessly.
constexpr float kMostRatio = 64;

PointSums sums_of(const Patch& patch, const Phases& phases, const Design& design, int64_t most_kc) {
  PointSums sums{{}, design.words(), balanced_kc(patch.blocks() * design.words(), most_kc)};
  const Spatial most = patch.taps_of({}).count;
  for_each_index(patch.each(&PatchAxis::blocks), [&](const Spatial& block) {
    const Patch::Taps taps = patch.taps_of(block);
    std::vector<PointSums::Tap>& listed = sums.blocks.emplace_back();
    for_each_index(taps.count, [&](Spatial tap) {
      const int64_t index = (tap[0] * most[1] + tap[1]) * most[2] + tap[2];
      float magnification = 1;
      for (std::size_t i = 0; i < kSpatialAxes; ++i) {
        magnification *= patch.axes[i].method->magnification[tap[i]];
        tap[i] += taps.first[i];
      }
      // Uneven votes keep the taps of a symmetrical filter from cancelling.
      const float vote = magnification * (1 + 0.37F * static_cast<float>(index % 4));
      listed.push_back({filter_index(design.axes, phases, tap) * design.words(), index, magnification, vote});
    });
  });
  return sums;
}

/// The error that one huge cell causes, over the promised share of its product with the largest weight.
float least_share_of(const Patch& patch) {
  // The cell is rounded about three times, and along each axis has this share of what the worst cells make a point.
  constexpr float kShareOfOneCell = 0.4F;
  float error = 3 * 0x1p-24F;
  for (const PatchAxis& axis : patch.axes) {
    if (axis.method->points > 1) error *= kShareOfOneCell * std::ranges::max(axis.method->magnification);
  }
  return error / kPromise;
}

}  // namespace

WeightGuard::WeightGuard(const Form& form, const Design& design, const Target& target)
    : panels_(design.panels),
      channels_(design.words()),
      taps_(panels_.rows / channels_),
      kernels_(&kernels_for<GuardKernels>(target)) {
  for_each_phase(design.axes, [&](const Phases& phases) {
    const Patch patch = form.patch(indices_of(design.axes, phases));
    phases_.push_back(
        {sums_of(patch, phases, design, form.most_kc), border_taps(design.axes, phases), least_share_of(patch)});
  });
}

std::string WeightGuard::form() const {
  std::string text;
  for (const PhaseFacts& phase : phases_) {
    for (const std::vector<int64_t>& taps : phase.border_taps) text += concat(" ", taps.front(), "-", taps.back());
  }
  return text;
}

bool WeightGuard::has_weak_border(const std::byte* plain, int64_t group, int64_t panel) const {
  constexpr int64_t kChannels = 64;
  // The largest weight of one tap in some channels, over a panel's filters.
  const auto measure = [&](int64_t some_panel, int64_t tap, Range channels, Magnitude* out) {
    const int64_t row_bytes = panels_.width_of(some_panel) * panels_.lane_bytes;
    kernels_->largest_in_rows(plain + panels_.offset(group, some_panel, tap * channels_ + channels.first),
                              row_bytes, channels.count, row_bytes, out);
  };
  // The bound follows the largest sum of any filter, so any panel may make up for this one.
  const auto reaches = [&](std::span<const int64_t> taps, int64_t channel, float least) {
    for (int64_t other = 0; other < panels_.per_set(); ++other) {
      for (const int64_t tap : taps) {
        Magnitude weight = 0;
        measure(other, tap, {channel, 1}, &weight);
        if (std::bit_cast<float>(weight) >= least) return true;
      }
    }
    return false;
  };
  using PerChannel = std::array<Magnitude, kChannels>;
  for (int64_t first = 0; first < channels_; first += kChannels) {
    const Range channels{first, std::min(kChannels, channels_ - first)};
    const auto raise = [&](PerChannel& largest, int64_t tap) {
      PerChannel own{};
      measure(panel, tap, channels, own.data());
      std::ranges::transform(largest, own, largest.begin(), std::ranges::max);
    };
    PerChannel all{};
    for (int64_t tap = 0; tap < taps_; ++tap) raise(all, tap);
    for (const PhaseFacts& phase : phases_) {
      for (const std::vector<int64_t>& taps : phase.border_taps) {
        // One tap of a set is usually enough.
        PerChannel some{};
        raise(some, taps[taps.size() / 2]);
        for (int64_t i = 0; i < channels.count; ++i) {
          const float least = phase.least_share * std::bit_cast<float>(all[i]);
          if (std::bit_cast<float>(some[i]) < least && !reaches(taps, first + i, least)) return true;
        }
      }
    }
  }
  return false;
}

float WeightGuard::allowed_ratio(const std::byte* panel, int64_t width, const PerFilter& absolute) const {
  // Independent roundings add up as the root of their squares. This multiple of that root covers the worst
  // errors that a search found in any form, with cells and filters that were made to be hostile.
  constexpr float kErrorPerRoot = 2.2F * 0x1p-24F;
  // Equal terms are rounded alike, so their errors grow faster: by up to this many times the root of their number.
  constexpr float kWeightOfRepeats = 0.35F;
  PerFilter scales;
  for (int64_t filter = 0; filter < width; ++filter)
    scales[filter] = absolute[filter] > 0 ? 1 / absolute[filter] : 0;
  float ratio = kMostRatio;
  for (const PhaseFacts& phase : phases_) {
    const PointSums& sums = phase.sums;
    Growth growth;
    kernels_->survey_growth(panel, width * panels_.lane_bytes, sums, scales, growth);
    const float repeats = kWeightOfRepeats * std::sqrt(static_cast<float>(sums.kc));
    for (int64_t filter = 0; filter < width; ++filter) {
      if (absolute[filter] == 0) continue;
      const float error =
          kErrorPerRoot * std::sqrt(growth.squares[filter]) * (1 + repeats * growth.repeated[filter]);
      if (error > 0) ratio = std::min(ratio, kPromise * growth.absolute[filter] / error);
    }
  }
  return ratio;
}

Allowance WeightGuard::inspect_panel(const std::byte* panel, int64_t width) const {
  const int64_t row_bytes = width * panels_.lane_bytes;
  PerFilter absolute{};
  PerFilter least_tap;
  least_tap.fill(1);
  for (int64_t tap = 0; tap < taps_; ++tap) {
    TapSurvey survey;
    kernels_->survey_tap(panel + tap * channels_ * row_bytes, channels_, row_bytes, survey);
    for (int64_t filter = 0; filter < width; ++filter) {
      absolute[filter] += survey.absolute[filter];
      least_tap[filter] = std::min(least_tap[filter], survey.fractional[filter]);
    }
  }
  Allowance allowance{kSmallest, kLargest};
  for (int64_t filter = 0; filter < width; ++filter) {
    if (absolute[filter] == 0) continue;
    if (!(absolute[filter] <= kLargest) || least_tap[filter] < kSmallest) return {};
    allowance.least = std::max(allowance.least, kSmallest / least_tap[filter]);
    allowance.most = std::min(allowance.most, kLargest / absolute[filter]);
  }
  allowance.ratio = allowed_ratio(panel, width, absolute);
  return allowance;
}

void WeightGuard::inspect(const std::byte* plain, std::byte* findings, const Launch& launch, int workers) const {
  const int64_t count = panels_.sets * panels_.per_set();
  parallel_for(
      launch, static_cast<int>(std::min<int64_t>(workers, count)), count, [&](int, int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t group = index / panels_.per_set();
          const int64_t panel = index % panels_.per_set();
          const Allowance own = inspect_panel(plain + panels_.offset(group, panel), panels_.width_of(panel));
          reinterpret_cast<Allowance*>(findings)[index] =
              own.is_empty() || has_weak_border(plain, group, panel) ? Allowance{} : own;
        }
      });
}

Allowance WeightGuard::allowance(const std::byte* findings, int64_t group) const {
  // All the group's panels count, or else a result's bits would depend on which of them its tile holds.
  Allowance all{0, kLargest, kMostRatio};
  for (const Allowance& own :
       std::span(reinterpret_cast<const Allowance*>(findings) + group * panels_.per_set(), panels_.per_set()))
    all = {std::max(all.least, own.least), std::min(all.most, own.most), std::min(all.ratio, own.ratio)};
  return all;
}

}  // namespace tilewright::cpu
