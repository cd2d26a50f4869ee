// The convolutions. The kernel takes data whose channels are adjacent, and anything else is staged.
#include "backends/ascend/tiling/conv.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/ascend/staging.h"
#include "backends/ascend/strategies.h"
#include "ops/conv_phases.h"

namespace tilewright::ascend {
namespace {

constexpr int64_t kSumBytes = 4;
// What the fields of LoadData, Mmad and Nd2Nz can count.
constexpr int64_t kMostRows = 4080;
constexpr int64_t kMostFractals = 255;
constexpr int64_t kMostPhases = 1 << 16;
// Each Mmad rounds a float sum in L0C once, and more could add up to beyond the promised 2e-5.
constexpr int64_t kMostMmads = 335;

void check_supported(const ConvProblem& problem) {
  if (!problem.is_quantized()) float_number(problem.dtype);
  if (problem.hf32) throw Refusal{"the simulated cube has no hf32 mode"};
  if (problem.epilogue.activation.kind == Activation::Kind::silu)
    throw Refusal{"the write-back unit has relu, but no silu"};
  if (!problem.is_quantized()) return;
  if (problem.dtype != DType::i8) throw Refusal{"the cube takes int8, but no uint8"};
  if (problem.x_zero_point != 0) throw Refusal{"the kernel split needs an x_zero_point of 0"};
  for (const ConvProblem::Result& result : problem.results) {
    if (result.format.dtype == DType::f32) throw Refusal{"the write-back unit cannot scale to float32"};
    for (const float scale : result.format.scale) {
      if (std::bit_cast<std::uint32_t>(scale) % (1 << 13) != 0 || std::fpclassify(scale) == FP_SUBNORMAL)
        throw Refusal{
            "a scale does not fit the 19 bits of a scale word: it must be a normal number with 10 bits of "
            "fraction"};
    }
  }
}

std::uint64_t scale_word(const Output& output, int64_t channel) {
  const std::size_t entry = output.scale.size() > 1 ? channel : 0;
  const std::uint64_t offset = static_cast<std::uint64_t>(output.zero_point[entry]) & 0x1FF;
  return std::bit_cast<std::uint32_t>(output.scale[entry]) | offset << 37 |
         std::uint64_t{output.dtype == DType::u8 ? 0U : 1U} << 46;
}

/// What a search tries.
struct Blocking {
  Lengths steps;  ///< Of the four axes.
  int64_t channels;
  int64_t patch_depth;
  bool holds_filter;
};

class ConvPlanner {
 public:
  ConvPlanner(const ConvProblem& problem, Program& program, ConvKey key)
      : problem_(problem),
        program_(program),
        key_(key),
        bytes_(size_of(problem.dtype)),
        depth_unit_(kBlockBytes / bytes_),
        staging_(program) {
    check_supported(problem);
    axes_[0] = {.in_length = problem.images, .out_length = problem.images, .phases = {{0, 0, 1, 0}}, .taps = 1};
    std::ranges::copy(phases_of(problem), axes_.begin() + 1);
    for (const PhasedAxis& axis : axes_) {
      steps_.push_back(ceil_div(axis.out_length, axis.out_step));
      reach_.push_back(key == kSharedPatch ? std::min(axis.reach, kMostRows) : 0);
      phases_.push_back(std::min(axis.out_step, axis.out_length));
      taps_ *= axis.taps;
    }
    if (std::ranges::max(phases_) > kMostPhases)
      throw Refusal{"the kernel split takes up to 65536 phases along an axis"};
  }

  Verdict plan() {
    if (key_ == kSharedPatch && std::ranges::any_of(axes_, [](const PhasedAxis& axis) { return axis.in_step > 1; }))
      return Verdict::cannot("the taps of a strided convolution read different cells");
    const std::optional<Blocking> best = search();
    if (!best)
      return Verdict::cannot(key_ == kSharedPatch ? "the halo of one cell does not fit L1"
                                                  : "not even the smallest tile fits the local memories");
    if (rounds_too_often(*best)) return Verdict::cannot("a float result would be a sum of more than 335 Mmads");
    Step step = step_for(*best);
    add_operands(step);
    program_.add(std::move(step));
    staging_.finish();
    return Verdict::takes();
  }

  /// By the figures of the simulator's model, roughly.
  double least_cycles() const {
    const std::optional<Blocking> best = search();
    return best ? cycles_of(*best) : INFINITY;
  }

 private:
  int64_t channels_in() const { return round_up(std::max<int64_t>(problem_.in_channels, 1), depth_unit_); }

  /// In the patch, the innermost first.
  Lengths pitches_of(const Lengths& steps) const {
    Lengths pitches(kPatchAxes + 1, 1);
    for (std::size_t axis = kPatchAxes; axis-- > 0;)
      pitches[axis] = std::min(pitches[axis + 1] * (steps[axis] + reach_[axis]), 2 * kMostRows);
    return pitches;
  }

  int64_t rows_of(const Lengths& steps) const {
    const Lengths pitches = pitches_of(steps);
    int64_t rows = 1;
    for (std::size_t axis = 0; axis < kPatchAxes; ++axis) rows += (steps[axis] - 1) * pitches[axis + 1];
    return round_up(rows, kFractalRows);
  }

  /// The most steps, rows of that width first, whose product has at most that many rows.
  Lengths steps_within(int64_t rows, int64_t width) const {
    Lengths steps{1, 1, 1, width};
    for (std::size_t axis = kPatchAxes - 1; axis-- > 0;) {
      const Lengths pitches = pitches_of(steps);
      int64_t used = 1;
      for (std::size_t inner = axis + 1; inner < kPatchAxes; ++inner)
        used += (steps[inner] - 1) * pitches[inner + 1];
      steps[axis] = std::min(1 + std::max<int64_t>(rows - used, 0) / pitches[axis + 1], steps_[axis]);
    }
    return evened(steps_, steps);
  }

  int64_t depth_of(const Blocking& blocking) const {
    const int64_t fractals = std::min(program_.chip.l0_operand_bytes / 2 / kFractalBytes, kMostFractals);
    const int64_t panels =
        std::max<int64_t>(fractals * kFractalRows / std::max(rows_of(blocking.steps), blocking.channels), 1);
    return std::min({panels * depth_unit_, blocking.patch_depth, round_down(kMostRows, depth_unit_)});
  }

  bool rounds_too_often(const Blocking& blocking) const {
    const int64_t depth = depth_of(blocking);
    const int64_t of_tap = channels_in() / blocking.patch_depth * ceil_div(blocking.patch_depth, depth) +
                           ceil_div(channels_in() % blocking.patch_depth, depth);
    return !problem_.is_quantized() &&
           product_of({of_tap, axes_[1].most_taps, axes_[2].most_taps, axes_[3].most_taps}) > kMostMmads;
  }

  double cycles_of(const Blocking& blocking) const {
    constexpr double kGlobalBytes = 32, kGlobalStart = 200, kLocalStart = 16;
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double rows = real(rows_of(blocking.steps));
    const double channels = real(blocking.channels);
    const double depth = real(channels_in());
    const double loads = std::ceil(depth / real(blocking.patch_depth));
    const double taps = real(std::max<int64_t>(taps_, 1));
    const double phases = real(product_of(phases_));
    const double panels = taps * depth / real(depth_unit_);
    const double products = taps * std::ceil(depth / real(depth_of(blocking)));
    const double cube = panels * rows * channels / 256 + products * kLocalStart;
    const double feeding = panels * (kLocalStart + (rows + channels) / 8) + products * kLocalStart;
    const double patches = key_ == kPatchPerTap ? taps : loads > 1 ? phases : 1;
    const double planes = real(blocking.steps[0] * (blocking.steps[1] + reach_[1]));
    const double patch = real(pitches_of(blocking.steps)[0]) * depth * real(bytes_) / kGlobalBytes +
                         loads * (planes + 2) * kGlobalStart;
    const double filter = taps * channels * depth * real(bytes_) / kGlobalBytes;
    const double loading = patches * patch + (blocking.holds_filter ? 0 : filter + taps * loads * kGlobalStart);
    double writing = 0;
    for (const ConvProblem::Result& result : problem_.results) {
      const double row =
          real(blocking.steps[3] * round_up(blocking.channels * size_of(result.format.dtype), kBlockBytes));
      writing +=
          phases * real(product_of(blocking.steps) / blocking.steps[3]) * (kGlobalStart + row / kGlobalBytes);
    }
    // Loads and stores share the core's part of the bandwidth.
    const double tile = std::max({cube, feeding, loading, writing, 0.7 * (loading + writing)});
    const int64_t rounds = ceil_div(grid_for(blocking).tiles, program_.chip.cube_cores);
    return real(rounds) * tile + patch + (blocking.holds_filter ? filter : 0) + (cube + writing) / phases;
  }

  std::optional<Blocking> search() const {
    std::optional<Blocking> best;
    double least = INFINITY;
    const auto consider = [&](Blocking blocking) {
      for (;; blocking.patch_depth = round_up(blocking.patch_depth / 2, depth_unit_)) {
        if (pitches_of(blocking.steps)[0] <= kMostRows && step_for(blocking).fits(program_.chip)) break;
        if (blocking.patch_depth == depth_unit_) return;
      }
      const double cycles = cycles_of(blocking);
      if (best && std::pair(rounds_too_often(blocking), cycles) >= std::pair(rounds_too_often(*best), least))
        return;
      least = cycles;
      best = std::move(blocking);
    };
    const int64_t all = round_up(problem_.out_channels, kFractalRows);
    for (int64_t channels = kFractalRows; channels < 2 * all && channels <= 256; channels *= 2) {
      const int64_t even = round_up(ceil_div(all, ceil_div(all, channels)), kFractalRows);
      const int64_t most = std::min({program_.chip.l0c_bytes / 2 / kSumBytes / even,
                                     program_.chip.l0_operand_bytes / 2 / kBlockBytes, kMostRows});
      for (int64_t rows = round_down(most, kFractalRows); rows >= 1; rows /= 2) {
        for (int64_t width = std::min(rows, steps_.back()), tries = 0; width >= 1 && tries < 3;
             width /= 2, ++tries) {
          for (const bool holds_filter : {true, false}) {
            if (holds_filter && taps_ == 0) continue;
            consider({steps_within(rows, width), even,
                      std::min(channels_in(), program_.chip.l1_bytes / kFractalBytes * depth_unit_), holds_filter});
          }
        }
      }
    }
    return best;
  }

  Grid grid_for(const Blocking& blocking) const {
    Lengths lengths{problem_.groups, problem_.out_channels};
    Lengths tile{1, blocking.channels};
    lengths.insert(lengths.end(), steps_.begin(), steps_.end());
    tile.insert(tile.end(), blocking.steps.begin(), blocking.steps.end());
    return grid_of(lengths, tile);
  }

  Step step_for(const Blocking& blocking) const {
    Step step{Entry::conv, key_};
    const Lengths pitches = pitches_of(blocking.steps);
    const int64_t rows = rows_of(blocking.steps);
    const int64_t channels = blocking.channels;
    ConvTiling t{};
    t.grid = grid_for(blocking);
    for (std::size_t i = 0; i < kPatchAxes; ++i) {
      const PhasedAxis& axis = axes_[i];
      t.axes[i] = {axis.in_length,
                   axis.out_length,
                   axis.kernel,
                   axis.in_step,
                   axis.out_step,
                   axis.spacing,
                   axis.tap_step,
                   axis.least_offset,
                   reach_[i],
                   phases_[i],
                   0,
                   pitches[i + 1]};
    }
    t.in_channels = problem_.in_channels;
    t.patch_depth = blocking.patch_depth;
    t.depth = depth_of(blocking);
    // The last fractal of the last tap reaches beyond the patch.
    t.patch_rows = pitches[0] + kFractalRows - 1;
    t.holds_filter = blocking.holds_filter ? 1 : 0;
    const int64_t filter =
        std::min<int64_t>(product_of({problem_.taps(), channels_in(), channels, bytes_}), INT32_MAX);
    const int64_t bias_bytes = problem_.bias ? round_up(channels, 2 * kFractalRows) * kSumBytes : 0;
    const bool has_holes = std::ranges::any_of(axes_, &PhasedAxis::has_holes);
    t.patch = step.reserve("patch", 2, t.patch_rows * t.patch_depth * bytes_, Memory::l1);
    t.weights = step.reserve("weights", blocking.holds_filter ? 1 : 2,
                             blocking.holds_filter ? filter : t.patch_depth * channels * bytes_, Memory::l1);
    t.zeros = step.reserve("zeros", has_holes ? 1 : 0, kFractalBytes, Memory::l1);
    t.bias_in = step.reserve("bias", 1, bias_bytes, Memory::l1);
    t.bias_table = step.reserve("bias", 1, bias_bytes, Memory::bias);
    t.scales = step.reserve("scales", problem_.is_quantized() ? std::ssize(problem_.results) : 0, channels * 8,
                            Memory::l1);
    t.left = step.reserve("rows", 2, rows * t.depth * bytes_, Memory::l0a);
    t.right = step.reserve("weights", 2, channels * t.depth * bytes_, Memory::l0b);
    t.sums = step.reserve("sums", 2, rows * channels * kSumBytes, Memory::l0c);
    step.set_tiling(t);
    return step;
  }

  ConvOperand place(Step& step, Address address, DType dtype, const DataStrides& strides, bool is_output) {
    Tensor tensor{
        address,
        dtype,
        {strides.image, strides.cell[0], strides.cell[1], strides.cell[2], strides.group, strides.channel},
        is_output};
    Lengths lengths;
    for (const PhasedAxis& axis : axes_) lengths.push_back(is_output ? axis.out_length : axis.in_length);
    lengths.insert(lengths.end(), {problem_.groups, is_output ? problem_.out_channels : problem_.in_channels});
    const int64_t bytes = tensor.element_bytes();
    if (product_of(lengths) > 0 &&
        ((lengths.back() > 1 && strides.channel != bytes) || strides.cell[1] < 0 || strides.cell[2] < 0))
      staging_.replace(tensor, lengths, {5, 4, 3, 2, 1, 0});
    ConvOperand operand{number_of(dtype), tensor.strides[4] / bytes, {}, 0, 0};
    for (std::size_t axis = 0; axis < kPatchAxes; ++axis) operand.stride[axis] = tensor.strides[axis] / bytes;
    if (is_output && steps_.back() > 1 && axes_.back().out_step * operand.stride[kPatchAxes - 1] > UINT32_MAX)
      throw Refusal{"the write-back unit's strides have 32 bits"};
    step.addresses.push_back(tensor.address);
    return operand;
  }

  void add_operands(Step& step) {
    ConvTiling t;
    std::memcpy(&t, step.tiling.data(), sizeof t);
    step.add_table(t.patch_depth * bytes_, nullptr);
    for (std::size_t i = 0; i < kPatchAxes; ++i) {
      t.axes[i].phases_at = step.add_table(
          phases_[i] * static_cast<int64_t>(sizeof(PhaseTiling)), [phases = axes_[i].phases](std::byte* entries) {
            for (const Phase& phase : phases)
              set_entry(entries, phase.first_result, PhaseTiling{phase.offset, phase.taps, phase.first_tap});
          });
    }
    const int64_t channels = problem_.groups * problem_.out_channels;
    t.x = place(step, Address::input(0), problem_.dtype, problem_.x, false);
    step.addresses.push_back(pack_weight());
    step.addresses.push_back(
        problem_.bias ? staging_.list({Address::Space::last_input}, *problem_.bias, {channels}, false).address
                      : Address{});
    if (problem_.bias) t.bias = problem_.is_quantized() ? Number::i32 : float_number(problem_.bias->dtype());
    for (std::size_t i = 0; i < problem_.results.size(); ++i) {
      const auto& [strides, format] = problem_.results[i];
      t.results[i] = place(step, Address::output(i), format.dtype, strides, true);
      t.results[i].relu =
          (problem_.is_quantized() ? format.relu : problem_.epilogue.activation.kind == Activation::Kind::relu) ? 1
                                                                                                                : 0;
      if (!problem_.is_quantized()) continue;
      t.results[i].scales_at =
          step.add_table((channels + kFractalRows) * 8, [output = format, channels](std::byte* words) {
            for (int64_t channel = 0; channel < channels; ++channel)
              set_entry(words, channel, scale_word(output, channel));
          });
    }
    step.addresses.resize(5);
    step.addresses.push_back(Address::tables());
    step.set_tiling(t);
  }

  /// Into the order of the tiling's, by a copy.
  Address pack_weight() {
    const WeightStrides& from = problem_.weight;
    const Lengths lengths{problem_.groups, axes_[1].kernel,       axes_[2].kernel,
                          axes_[3].kernel, problem_.out_channels, problem_.in_channels};
    Tensor weight{Address::input(0),
                  problem_.weight_dtype(),
                  {from.group, from.tap[0], from.tap[1], from.tap[2], from.out, from.in}};
    Tensor packed{{Address::Space::packed_weight}, weight.dtype, Lengths(lengths.size())};
    program_.packed_bytes = program_.weight_span.count = bytes_;
    for (std::size_t axis = lengths.size(); axis-- > 0;) {
      packed.strides[axis] = program_.packed_bytes;
      program_.packed_bytes *= lengths[axis];
      program_.weight_span.first += std::min<int64_t>(weight.strides[axis], 0) * (lengths[axis] - 1);
      program_.weight_span.count += std::abs(weight.strides[axis]) * (lengths[axis] - 1);
    }
    // A transposed filter's taps count from its end.
    for (std::size_t axis = 1; problem_.transposed && axis <= kSpatialAxes; ++axis) {
      weight.address.offset += (lengths[axis] - 1) * weight.strides[axis];
      weight.strides[axis] = -weight.strides[axis];
    }
    program_.steps.swap(program_.packing);
    add_copy(program_, packed, weight, lengths);
    program_.steps.swap(program_.packing);
    return packed.address;
  }

  const ConvProblem& problem_;
  Program& program_;
  ConvKey key_;
  int64_t bytes_;
  int64_t depth_unit_;
  Staging staging_;
  std::array<PhasedAxis, kPatchAxes> axes_;
  Lengths steps_;
  Lengths reach_;
  Lengths phases_;
  int64_t taps_ = 1;  ///< Of all the phases.
};

Verdict plan_shared_patch(const ConvProblem& problem, Program& program) {
  ConvPlanner planner(problem, program, kSharedPatch);
  const Verdict verdict = planner.plan();
  if (verdict.applies && planner.least_cycles() > ConvPlanner(problem, program, kPatchPerTap).least_cycles())
    return Verdict::passes("the halo costs more than it saves");
  return verdict;
}

Verdict plan_patch_per_tap(const ConvProblem& problem, Program& program) {
  return ConvPlanner(problem, program, kPatchPerTap).plan();
}

constexpr auto kStrategies = std::to_array({
    strategy<ConvProblem, plan_shared_patch>("shared_patch"),
    strategy<ConvProblem, plan_patch_per_tap>("patch_per_tap"),
});

}  // namespace

template <>
Strategies<ConvProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::ascend
