// The constants in this file were measured on two cores of Zen 5, with AVX-512.
#include "backends/cpu/conv/winograd/costs.h"

#include <cmath>
#include <numeric>

namespace tilewright::cpu {
namespace {

/// Tiles that the search chooses have about this many patches.
constexpr int64_t kTilePatches = 40;

double real(int64_t count) { return static_cast<double>(count); }

/// About the ratio that WeightGuard allows to a filter of random weights.
double expected_ratio(const Patch& patch) {
  double squares = 1;
  double taps = 1;
  for (const PatchAxis& axis : patch.axes) {
    const std::span factors(axis.method->magnification.data(), std::min(axis.taps, axis.method->taps));
    squares *= std::inner_product(factors.begin(), factors.end(), factors.begin(), 0.0);
    taps *= real(std::ssize(factors));
  }
  // Of a running sum's growth, one part comes from the taps that agree in sign, and the other from chance.
  return 27 * taps / std::sqrt(squares * (1 / taps + 1.0 / 16));
}

/// Adds the time to read that many vectors of weights from memory, which the products mostly hide if they take
/// longer.
double with_reading(double cycles, double vectors) {
  constexpr double kReadCycles = 22;
  constexpr double kUnhidden = 0.15;
  return std::max(cycles, vectors * kReadCycles) + kUnhidden * std::min(cycles, vectors * kReadCycles);
}

/// The transformed weights for each pair of channels.
double weights_of(const Patch& patch) { return real(patch.points()) * real(patch.blocks()); }

}  // namespace

FormCosts::FormCosts(const ConvProblem& problem, const Design& design, const Target& target)
    : problem_(problem),
      design_(design),
      target_(target),
      all_{problem.images,
           1,
           problem.out_channels,
           {problem.out_length(0), problem.out_length(1), problem.out_length(2)}},
      steps_(design.steps_of(all_.cells)),
      in_vectors_(vectors_of(design.words())),
      out_vectors_(vectors_of(problem.out_channels)) {}

double FormCosts::vectors_of(int64_t words) const { return real(ceil_div(words, design_.arithmetic.lanes)); }

double FormCosts::weight_vectors(double per_channel) const {
  return per_channel * real(design_.words()) * out_vectors_;
}

bool FormCosts::allows(const Patch& patch) const {
  // A point's blocks of k are added plainly, with no compensation.
  constexpr double kMostTerms = 2048;
  // Below this, the guard would refuse patches of ordinary data.
  constexpr double kLeastRatio = 3;
  // No tile is smaller than the cells of one patch, or of all those that a dilation interleaves.
  constexpr double kMostTileBytes = 1 << 20;
  double least_tile = in_vectors_ * real(target_.vector_bytes());
  double largest_sum = 255.0 * 128 * real(problem_.in_channels);
  for (const PatchAxis& axis : patch.axes) {
    least_tile *= real(axis.cells_read()) * real(axis.spacing);
    largest_sum *= std::ldexp(real(axis.taps), axis.method->lost_bits);
  }
  if (patch.points() > kMostPoints || real(patch.blocks()) * real(problem_.in_channels) > kMostTerms ||
      least_tile > kMostTileBytes)
    return false;
  if (!problem_.is_quantized()) return expected_ratio(patch) >= kLeastRatio;
  return largest_sum < 0x1p31 && !std::ranges::all_of(patch.axes, &PatchAxis::is_transformed);
}

bool FormCosts::allows(const Form& form) const {
  // Workspace may be only a small multiple of the weights.
  constexpr double kMostExpansion = 9;
  bool allowed = true;
  double kept = 0;
  form.for_each_patch([&](const Patch& patch) {
    allowed = allowed && allows(patch);
    if (allowed) kept += weights_of(patch);
  });
  // Transforming the weights in each tile costs a quarter to a half more time. That is worth the memory of very
  // large ones.
  const double bytes = weight_vectors(real(problem_.groups * target_.vector_bytes()));
  const bool is_huge = kept * bytes > 4 * real(target_.l3_bytes);
  const double plain = real(problem_.taps());
  return allowed && (!form.keeps_weights || (kept <= kMostExpansion * plain && !is_huge &&
                                             (plain + kept) * bytes <= real(problem_.most_packed_bytes)));
}

double FormCosts::transform_cycles(const Method& method, double vectors) const {
  // For a vector of one point, in the first cache and beyond the second. A Fourier transform has more arithmetic.
  constexpr double kNearCycles = 4.5;
  constexpr double kFarCycles = 12;
  constexpr double kFourierCycles = 4;
  const double share = std::min(vectors * real(target_.vector_bytes()) / (1.5 * real(target_.l2_bytes)), 1.0);
  return vectors * (std::lerp(kNearCycles, kFarCycles, share) +
                    (method.family == Method::Family::fourier ? kFourierCycles : 0));
}

FormCosts::Passes FormCosts::passes(const Patch& patch, const Extents& tile, const Spatial& steps) const {
  Passes passes{.cells = real(tile.images) * in_vectors_, .sums = real(tile.images) * vectors_of(tile.channels)};
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    passes.cells *= real(patch.axes[i].cells(steps[i]));
    passes.sums *= real(round_up(steps[i], patch.axes[i].unit()));
  }
  passes.staged = passes.cells;
  double outer_points = 1;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const PatchAxis& axis = patch.axes[i];
    if (!axis.is_transformed()) continue;
    const double points = real(axis.method->points);
    passes.cells *= real(axis.slots(steps[i])) / real(axis.cells(steps[i]));
    passes.sums /= real(axis.method->results);
    passes.held += points * std::max(passes.cells, passes.sums);
    passes.cycles += outer_points * (transform_cycles(*axis.method, points * passes.cells) +
                                     transform_cycles(*axis.method, points * passes.sums));
    outer_points *= points;
  }
  return passes;
}

double FormCosts::cycles_per_weight(const Form& form, double all_bytes) const {
  // To transform a vector of weights in a tile, or else to read it from memory or from the last cache.
  constexpr double kTransformCycles = 14;
  constexpr double kFromMemory = 4;
  constexpr double kFromLastCache = 2;
  if (!form.keeps_weights) return kTransformCycles;
  if (all_bytes > real(target_.l3_bytes) / 2) return kFromMemory;
  return all_bytes > real(target_.l2_bytes) / 2 ? kFromLastCache : 0;
}

Effort FormCosts::effort(const Form& form, const Extents& tile, const Spatial& steps) const {
  // For PatchGuard to measure a vector of cells.
  constexpr double kMeasureCycles = 5;
  // Each block of k loads and stores a vector of sums, and a vector costs more if it has left the second cache.
  constexpr double kBlockCycles = 5;
  constexpr double kEvictedCycles = 12;
  // The overhead of one call of a micro-kernel.
  constexpr double kCallCycles = 120;
  const double out_vectors = vectors_of(tile.channels);
  const double panels = real(ceil_div(tile.channels, design_.panels.width));
  const double vector_bytes = real(target_.vector_bytes());
  Effort effort{.prices_caches = true};
  double weights = 0;
  double staged = 0;
  form.for_each_patch([&](const Patch& patch) {
    Passes own = passes(patch, tile, steps);
    const double points = real(patch.points());
    const double terms = real(patch.blocks() * design_.words());
    double block_cycles = kBlockCycles;
    if (!form.keeps_weights) {
      // All the points are held at once, and each block of k of each panel goes through them.
      const double block = points * std::min(terms, real(form.most_kc)) * out_vectors / panels;
      const double crowding = (block + 2 * points * own.sums / panels) * vector_bytes / real(target_.l2_bytes);
      own.held = points * (own.cells + own.sums) + block;
      block_cycles += std::clamp(crowding - 0.5, 0.0, 1.0) * kEvictedCycles;
      effort.cycles += std::clamp(crowding - 1, 0.0, 1.0) * kEvictedCycles * points * terms * out_vectors;
    }
    // The last few rows are slower than the others.
    const double products = (own.sums + out_vectors / 2) * terms;
    const double blocks = std::ceil(terms / real(form.most_kc));
    effort.cycles += own.cycles + points * (products + blocks * (own.sums * block_cycles + panels * kCallCycles));
    effort.bytes = std::max(effort.bytes, own.held * vector_bytes);
    staged = std::max(staged, own.staged);
    weights += points * terms * out_vectors;
  });
  effort.weight_bytes = weights * vector_bytes;
  effort.cycles +=
      staged * kMeasureCycles + weights * cycles_per_weight(form, effort.weight_bytes * out_vectors_ / out_vectors);
  return effort;
}

std::pair<Spatial, double> FormCosts::typical_tile(const Form& form) const {
  Spatial steps{};
  Spatial units{1, 1, 1};
  double patches = 1;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    for (const PatchAxis& axis : form.axes[i]) units[i] = std::max(units[i], axis.unit());
    patches *= real(form.axes[i].front().spacing);
  }
  double tiles = real(all_.images);
  for (std::size_t i = kSpatialAxes; i-- > 0;) {
    // An axis without a transform has the largest halo, so the others leave some patches to it.
    const double left = i > 0 && units[i - 1] == 1 && design_.axes[i - 1].taps > 1 ? 4 : 1;
    const int64_t all = ceil_div(steps_[i], units[i]);
    const auto own = std::clamp<int64_t>(std::llround(kTilePatches / patches / left), 1, all);
    steps[i] = own * units[i];
    patches *= real(own);
    tiles *= real(all) / real(own);
  }
  return {steps, tiles};
}

double FormCosts::cycles(const Form& form) const {
  // To stage a vector of cells, and to write one of results back.
  constexpr double kStageCycles = 14;
  constexpr double kWriteCycles = 14;
  // If the weights are packed in every run: for WeightGuard to inspect a vector of them, to write a transformed one
  // that the other cores will read from the last cache or from memory, and for the steps themselves.
  constexpr double kInspectCycles = 30;
  constexpr double kKeepCycles = 25;
  constexpr double kKeepInMemoryCycles = 45;
  constexpr double kPackCycles = 250'000;
  double kept = 0;
  double ratio = std::numeric_limits<double>::infinity();
  form.for_each_patch([&](const Patch& patch) {
    kept += weights_of(patch);
    if (!problem_.is_quantized()) ratio = std::min(ratio, expected_ratio(patch));
  });
  auto [steps, tiles] = typical_tile(form);
  Extents tile{1, 1, all_.channels};
  double cells = in_vectors_;
  double results = out_vectors_;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    cells *= real(form.axes[i].front().cells(steps[i]));
    results *= real(steps[i] * design_.axes[i].out_step);
  }
  double total = tiles * (cells * kStageCycles + results * kWriteCycles);
  // Small images share a tile. If that leaves a single one, two cores share out its channels.
  const Spatial counts = form.patch({}).counts(steps);
  tile.images = std::clamp<int64_t>(kTilePatches / (counts[0] * counts[1] * counts[2]), 1, all_.images);
  tiles /= real(tile.images);
  if (tiles < 1.5 && all_.channels >= 2 * design_.panels.width) {
    tile.channels = ceil_div(all_.channels, 2);
    tiles *= 2;
  }
  total += tiles * effort(form, tile, steps).cycles;
  // The lower the ratio, the more results go to the direct formula on real data.
  total *= 1 + 1 / (ratio * ratio);
  const double plain = weight_vectors(real(problem_.taps()));
  if (problem_.has_constant_weight) return with_reading(total, form.keeps_weights ? weight_vectors(kept) : plain);
  const double written = form.keeps_weights ? weight_vectors(kept) : 0;
  const bool spills = written * real(problem_.groups * target_.vector_bytes()) > real(target_.l3_bytes) / 2;
  return total + kPackCycles + plain * kInspectCycles + written * (spills ? kKeepInMemoryCycles : kKeepCycles);
}

double FormCosts::direct_cycles() const {
  const Arithmetic direct(problem_, 0, true, target_);
  const int64_t words = ceil_div(problem_.in_channels, direct.depth);
  double cycles = real(problem_.images) * out_vectors_ * real(words);
  for (std::size_t i = 0; i < kSpatialAxes; ++i) cycles *= real(design_.axes[i].taps) * real(steps_[i]);
  if (direct.x_excess == std::byte{0}) cycles *= best_skipping(problem_, design_.axes, words).time_share;
  // The direct formula has its overheads too. Against dot products a form's numbers are twice as wide, and their
  // way through the caches weighs more.
  cycles *= direct.depth > design_.arithmetic.depth ? 0.85 : 1.05;
  const double vectors = real(problem_.taps() * words) * out_vectors_;
  return problem_.has_constant_weight ? with_reading(cycles, vectors) : cycles;
}

}  // namespace tilewright::cpu
