#include "backends/cpu/conv/lane_costs.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/regions.h"

namespace tilewright::cpu {
namespace {

/// Transposing a vector of elements takes as long as this many multiply-adds.
constexpr double kTransposition = 12;

double real(int64_t count) { return static_cast<double>(count); }

LaneCost impossible(std::string_view why) { return {std::numeric_limits<double>::infinity(), why}; }

double filled_share(int64_t count, int64_t unit) {
  return real(count) / real(round_up(std::max<int64_t>(count, 1), unit));
}

/// Products per instruction with output channels in the lanes, as a share of a vector of sums.
double channel_efficiency(const Convolution& problem, const Arithmetic& arithmetic) {
  return filled_share(problem.out_channels, arithmetic.lanes) *
         filled_share(problem.in_channels, arithmetic.depth) * real(arithmetic.depth);
}

/// With groups or positions in the lanes, a kernel loads more for each product, and integers multiply slowly.
double other_efficiency(const Convolution& problem) { return problem.is_quantized() ? 0.4 : 0.7; }

}  // namespace

bool groups_fill_lanes_better(const Convolution& problem, const Arithmetic& arithmetic) {
  return filled_share(problem.groups, arithmetic.lanes) * other_efficiency(problem) >
         channel_efficiency(problem, arithmetic);
}

bool has_adjacent_channels(const Convolution& problem) {
  return std::abs(problem.in_channels > 1 ? problem.x.channel : problem.x.group) == size_of(problem.dtype);
}

LaneCosts::LaneCosts(const ConvProblem& problem, const Target& target)
    : problem_(problem),
      arithmetic_(problem, 0, true, target),
      axes_(phases_of(problem)),
      reads_(real(problem.in_channels) / real(problem.out_channels)),
      is_planar_(!has_adjacent_channels(problem)) {
  for (const PhasedAxis& axis : axes_) {
    phases_ *= real(std::min(axis.out_step, axis.out_length));
    reads_ *= real(axis.in_length) / real(axis.out_length);
  }
  terms_ = real(problem.in_channels * problem.taps()) / phases_;
  reads_ = std::min(reads_, terms_);
}

bool LaneCosts::writes_channels_last() const {
  return problem_.results[0].strides.channel == size_of(problem_.results[0].format.dtype);
}

bool LaneCosts::runs_in_place() const {
  return problem_.dtype == problem_.sums() && writes_channels_last() &&
         (problem_.in_channels == 1 || problem_.x.channel == size_of(problem_.dtype));
}

LaneCost LaneCosts::channels() const {
  // Starting and storing a row of channels takes as long as this many terms.
  const double row_start = runs_in_place() ? 6 : 10;
  // A panel of one vector loads more than it multiplies.
  const double panel_efficiency = problem_.out_channels > arithmetic_.lanes ? 1 : 0.9;
  const double share = best_skipping(problem_, axes_, ceil_div(problem_.in_channels, arithmetic_.depth)).time_share;
  return {(terms_ * share + row_start) / channel_efficiency(problem_, arithmetic_) / panel_efficiency +
          (is_planar_ && !runs_in_place() ? kTransposition * ((writes_channels_last() ? 0 : 1) + reads_) : 0)};
}

double LaneCosts::position_share() const {
  // A tile is one long row, with the halo of every axis but its outermost.
  const auto share_with = [&](int64_t images) {
    double steps = real(images);
    double share = 1;
    for (const PhasedAxis& axis : axes_) {
      const double own = real(ceil_div(axis.out_length, axis.out_step));
      if (steps > 1) share *= own / (own + real(axis.reach / axis.in_step));
      steps *= own;
    }
    return share * std::min(steps / real(2 * arithmetic_.lanes), 1.0);
  };
  return std::max(share_with(1), share_with(problem_.images));
}

LaneCost LaneCosts::positions() const {
  // The buffer of sums has a plane for each phase.
  constexpr double kMostPhases = 512;
  if (phases_ > kMostPhases) return impossible("the strides are too long");
  // Each vector of cells is loaded, unaligned, for up to four output channels. On Zen 5, one channel runs at half
  // the rate of three.
  const double reuse = problem_.out_channels == 1 ? 0.5 : problem_.out_channels == 2 ? 0.8 : 1;
  // Planes are copied as they are, or for a stride of 2 with a shuffle. Longer strides need transpositions.
  const int64_t step = axes_.back().in_step;
  const double writing = writes_channels_last() ? 1 : 0.3;
  const double copying = !is_planar_ || step > 2 ? 1 + reads_ : writing + (step == 2 ? 0.5 : 0.3) * reads_;
  // Copies weigh more if the alternative makes none at all.
  const double weight = runs_in_place() ? 1.5 : 1;
  return {terms_ / other_efficiency(problem_) / reuse / position_share() + kTransposition * copying * weight};
}

LaneCost LaneCosts::taps() const {
  // Adding one run of a frame, of up to a vector, to the sums. Measured on Zen 5.
  constexpr double kRun = 7;
  // Frames at the edge of a tile are computed for both its neighbours.
  constexpr double kOverlap = 1.1;
  // A tile stages every cell within the reach of its taps.
  constexpr int64_t kMostDilation = 16;
  if (!problem_.transposed) return impossible("the convolution is not transposed");
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    if (axes_[i].phases.empty()) return impossible("no tap meets x");
    if (axes_[i].kernel > 1 && problem_.axes[i].dilation > kMostDilation)
      return impossible("the dilation is too wide");
  }
  const int64_t lanes = arithmetic_.lanes;
  const WindowAxis& last = problem_.axes.back();
  // Dilated taps are added one at a time, for a fraction of a run's cost each.
  const int64_t run = std::min({axes_.back().tap_step, last.kernel, last.dilation > 1 ? 3 : lanes});
  const double depth = problem_.is_quantized() ? 2 : 1;
  return {terms_ * kOverlap / depth / filled_share(problem_.out_channels * problem_.taps(), lanes) +
          real(problem_.taps()) / phases_ * kRun * real(lanes) / real(run) +
          kTransposition * (is_planar_ ? 0.3 + reads_ : 1 + 0.3 * reads_)};
}

LaneCost LaneCosts::terms() const {
  // On Zen 5: loading a vector of cells, loading each power of two in part of one, listing a result's window, and
  // adding up its lanes. Then starting a row of results, and a window that the end of a row cuts.
  constexpr double kLoad = 1.5;
  constexpr double kPartLoad = 4;
  constexpr double kWindow = 8;
  constexpr double kReduction = 5;
  constexpr double kRow = 50;
  constexpr double kCutWindow = 400;
  if (problem_.transposed) return impossible("the convolution is transposed");
  if (!is_float(problem_.dtype) || problem_.hf32) return impossible("the numbers need converting");
  if (problem_.in_channels == 0) return impossible("there are no channels");
  const int64_t lanes = arithmetic_.lanes;
  const int64_t run = adjacent_terms(problem_);
  const double loads =
      real(run / lanes) * kLoad + std::popcount(static_cast<std::uint64_t>(run % lanes)) * kPartLoad;
  const double per_run = real(ceil_div(run, lanes)) + loads / real(std::min<int64_t>(problem_.out_channels, 3));
  const WindowAxis& last = problem_.axes.back();
  const int64_t whole = last.end_of_whole({0, last.windows}) - ceil_div(last.before, last.stride);
  const double cut = 1 - real(std::clamp<int64_t>(whole, 0, last.windows)) / real(last.windows);
  const double listing = kWindow + kRow / real(last.windows) + kCutWindow * cut;
  // A cut window is alone in its block of four.
  return {real(lanes) *
          (terms_ / real(run) * per_run * (1 + 3 * cut) + listing / real(problem_.out_channels) + kReduction)};
}

}  // namespace tilewright::cpu
