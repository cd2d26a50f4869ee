// For few output channels. A staged plane, halo and all, is taken as one long row, so that a tap is an offset into
// it.
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/tiled_conv.h"

namespace tilewright::cpu {
namespace {

Extents plane_tile(const ConvProblem& problem, const Design& design, const Target& target) {
  const auto estimate = [&](const Extents& tile, const Spatial& steps, const StagedAxes& staged) {
    double plane = 1;
    double pitch = 1;
    auto terms = static_cast<double>(problem.in_channels);
    double phases = 1;
    for (std::size_t i = kSpatialAxes; i-- > 0;) {
      plane += static_cast<double>(steps[i] - 1) * pitch;
      pitch *= static_cast<double>(staged[i].slots(steps[i]));
      terms *= static_cast<double>(design.axes[i].taps);
      phases *= static_cast<double>(std::min(design.axes[i].out_step, tile.cells[i]));
    }
    plane += static_cast<double>(tile.images - 1) * pitch;
    const auto planes = static_cast<double>(tile.groups * tile.channels);
    const double vectors = plane / static_cast<double>(design.arithmetic.lanes) + 2;
    const double unused =
        plane - static_cast<double>(tile.images) * static_cast<double>(steps[0] * steps[1] * steps[2]);
    const auto word_bytes = static_cast<double>(design.arithmetic.word_bytes);
    return Effort{planes * (vectors * (1.3 * terms + 2 * phases) + 30 * phases),
                  planes * phases * unused * word_bytes, planes * terms * word_bytes};
  };
  return choose_tile(problem, design, estimate, target);
}

class PositionLanes final : public TiledConv {
 public:
  PositionLanes(const ConvProblem& problem, const Design& design, const Target& target)
      : TiledConv(problem, design, plane_tile(problem, design, target), target),
        full_(kernels_for<MicroKernels>(target).planes(design.arithmetic.type, design.panels.width)),
        last_(kernels_for<MicroKernels>(target).planes(design.arithmetic.type,
                                                       design.panels.width_of(design.panels.per_set() - 1))) {
    for_each_phase(stager_.axes(), [&](const Phases& phases) {
      Sum& sum = sums_.emplace_back();
      for (std::size_t i = 0; i < kSpatialAxes; ++i)
        sum.plane += phases[i]->first_result * layout_.phase_strides[i];
      // A channel's taps come together, since they read nearly the same cells.
      const Spatial taps = taps_of(phases);
      sum.taps = taps[0] * taps[1] * taps[2];
      sum.channels = balanced_kc(problem.in_channels, std::max<int64_t>(kMaxKc / sum.taps, 1));
      for (int64_t channel = 0; channel < sum.channels; ++channel) {
        for_each_index(taps, [&](const Spatial& tap) {
          sum.terms.push_back({stager_.offset(phases, tap) + channel * stager_.strides().channel,
                               filter_index(stager_.axes(), phases, tap) * problem.in_channels + channel});
        });
      }
    });
  }

  int64_t table_bytes() const override {
    int64_t bytes = 0;
    for (const Sum& sum : sums_) bytes += bytes_held(sum.terms);
    return bytes;
  }

 private:
  struct Sum {
    int64_t plane = 0;
    int64_t taps = 0;
    /// The terms of the first few channels. Those of the next few are the same, but for an offset.
    std::vector<PlaneTerm> terms;
    int64_t channels = 0;
  };

  /// Adds a chunk of terms, moved on to that input channel, to a phase's planes for all the tile's channels.
  void multiply_chunk(const Task& task, const Sum& sum, int64_t in_channel, PlaneGemm gemm) const {
    const auto& [images, groups, channels, cells] = task.box;
    const Panels& panels = design_.panels;
    const DataStrides& strides = layout_.strides;
    for (int64_t channel = 0; channel < channels.count; channel += panels.width) {
      const int64_t panel = (channels.first + channel) / panels.width;
      const auto kernel = panel + 1 < panels.per_set() ? full_ : last_;
      gemm.a = task.packed + panels.offset(groups.first, panel, in_channel);
      for (int64_t group = 0; group < groups.count; ++group, gemm.a += set_bytes_) {
        gemm.b = task.staged + group * staged_.group + in_channel * staged_.channel;
        gemm.c = task.sums + (group * strides.group + channel * strides.channel + sum.plane) * panels.lane_bytes;
        kernel(gemm);
      }
    }
  }

  void multiply(const Task& task) const override {
    const DataStrides& strides = layout_.strides;
    int64_t plane = 1 + (task.box.images.count - 1) * strides.image;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) plane += (task.steps[i].count - 1) * strides.cell[i];
    PlaneGemm gemm{.prefetches = task.prefetches,
                   .c_stride = strides.channel * design_.panels.lane_bytes,
                   .n_vectors = ceil_div(plane, design_.arithmetic.lanes)};
    for (const Sum& sum : sums_) {
      int64_t chunk = 0;
      for (int64_t in_channel = 0; in_channel < in_channels_; in_channel += sum.channels) {
        const int64_t terms = std::min(sum.channels, in_channels_ - in_channel) * sum.taps;
        for (int64_t first = 0; first < terms; first += gemm.k) {
          gemm.terms = &sum.terms[first];
          gemm.k = std::min(balanced_kc(terms), terms - first);
          gemm.overwrites = chunk == 0;
          multiply_chunk(task, sum, in_channel, gemm);
          long_sums_.after_block(chunk++, task.sums, task.scratch);
        }
      }
    }
  }

  DataStrides staged_ = stager_.strides();
  int64_t set_bytes_ = design_.panels.set_bytes();
  MicroKernels::GemmOfPlanes full_;
  MicroKernels::GemmOfPlanes last_;
  std::vector<Sum> sums_;  ///< By phase.
};

}  // namespace

std::unique_ptr<Kernel> build_position_lanes(const ConvProblem& problem, const Target& target) {
  return std::make_unique<PositionLanes>(problem, Design(problem, Lanes::positions, target), target);
}

}  // namespace tilewright::cpu
