// Each phase as a matrix product, whose rows are positions that read the staged tile where it lies.
#include "backends/cpu/conv/direct_gemm.h"
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/tiled_conv.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

Extents direct_tile(const ConvProblem& problem, const Design& design, const Target& target) {
  const auto estimate = [&](const Extents& tile, const Spatial& steps, const StagedAxes&) {
    auto rows = static_cast<double>(tile.images);
    auto terms = static_cast<double>(ceil_div(problem.in_channels, design.arithmetic.depth));
    double phases = 1;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      const PhasedAxis& axis = design.axes[i];
      const double share = std::min(
          static_cast<double>(tile.cells[i]) / static_cast<double>(std::min(axis.out_step, axis.out_length)), 1.0);
      rows *= static_cast<double>(steps[i]);
      terms *= static_cast<double>(axis.taps) * share;
      phases *= static_cast<double>(axis.phases.size()) * share;
    }
    const int64_t lanes = design.arithmetic.lanes;
    const auto vectors =
        static_cast<double>(design.order == Lanes::groups ? ceil_div(tile.groups, lanes) * tile.channels
                                                          : ceil_div(tile.channels, lanes));
    // The last few rows are slower than the others.
    return Effort{(rows + 1) * terms * vectors + phases * (100 + 3 * rows), rows * sizeof(IndirectRow),
                  terms * vectors * static_cast<double>(target.vector_bytes())};
  };
  return choose_tile(problem, design, estimate, target);
}

class Direct : public TiledConv {
 public:
  /// A phase's own entries are about as large as its sum's.
  int64_t table_bytes() const override { return 2 * schedule_.table_bytes(); }

 protected:
  Direct(const ConvProblem& problem, const Design& design, const Target& target)
      : TiledConv(problem, design, direct_tile(problem, design, target), target),
        rows_at_(arena_.add(tile_.images * tile_steps_[0] * tile_steps_[1] * tile_steps_[2] *
                            int64_t{sizeof(IndirectRow)})) {
    const int64_t words = ceil_div(problem.in_channels, design.arithmetic.depth);
    const DataStrides staged = stager_.strides();
    // With one channel to a group, a run goes from tap to tap.
    term_step_ = design.order == Lanes::channels ? design.arithmetic.word_bytes : staged.channel;
    for_each_phase(stager_.axes(),
                   [&](const Phases& phases) { add_direct_sum(schedule_, stager_, phases, words, term_step_); });
  }

  /// Calls visit(sum, product) for each phase that has results in the tile, with the product's rows filled in.
  template <class Visit>
  void for_each_gemm(const Task& task, Visit visit) const {
    auto* const rows = reinterpret_cast<IndirectRow*>(task.scratch + rows_at_);
    const DataStrides staged = stager_.strides();
    Spatial listed{};  // Most phases have as many steps as the one before, and so the same rows.
    int64_t sums = 0;
    for_each_phase(design_.axes, [&](const Phases& phases) {
      const int64_t sum = sums++;
      MicroGemm gemm{task.prefetches, task.staged, task.packed, task.sums, rows, task.box.images.count};
      Spatial counts;
      for (std::size_t i = 0; i < kSpatialAxes; ++i) {
        const PhasedAxis& axis = design_.axes[i];
        const Range steps = axis.steps_of(task.box.cells[i], *phases[i]);
        if (steps.count < 1) return;
        const int64_t first_cell = steps.first * axis.out_step + phases[i]->first_result - task.box.cells[i].first;
        gemm.a += (steps.first - task.steps[i].first) * staged.cell[i];
        gemm.c += first_cell * layout_.strides.cell[i] * design_.arithmetic.word_bytes;
        gemm.m *= counts[i] = steps.count;
      }
      if (std::exchange(listed, counts) != counts) list_rows(task.box.images.count, counts, rows);
      visit(sum, gemm);
    });
  }

  KSchedule schedule_;
  int64_t term_step_;

 private:
  void list_rows(int64_t images, const Spatial& steps, IndirectRow* rows) const {
    const DataStrides staged = stager_.strides();
    const int64_t bytes = design_.arithmetic.word_bytes;
    BoxAxes axes;
    axes.add(images, layout_.strides.image * bytes, staged.image);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      if (steps[i] > 1)
        axes.add(steps[i], design_.axes[i].out_step * layout_.strides.cell[i] * bytes, staged.cell[i]);
    }
    const Axis line = axes.take();
    axes.for_each([&](const Offsets& at) {
      for (int64_t i = 0; i < line.length; ++i)
        *rows++ = {at[kIn] + i * line.stride[kIn], at[kOut] + i * line.stride[kOut]};
    });
  }

  int64_t rows_at_;
};

/// After the panels come what the words' kind needs: for quads, each phase's starting sums, which take x's zero
/// point out; for bf16 pairs, whether any weight is tiny.
class ChannelLanes final : public Direct {
 public:
  ChannelLanes(const ConvProblem& problem, const Target& target)
      : Direct(problem, {problem, Lanes::channels, target}, target),
        products_(design_.panels, design_.arithmetic.type, target),
        has_starts_(design_.arithmetic.x_excess != std::byte{0}),
        starts_{design_.panels} {
    starts_.rows = has_starts_ ? schedule_.sums() : 0;
    starts_.width = round_up(starts_.lanes, starts_.unit);
  }

  int64_t packed_bytes() const override { return design_.panels.bytes() + starts_.bytes() + kWorkspaceAlignment; }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    Direct::pack(weight, packed, launch);
    if (has_starts_) find_starts(packed, launch);
    products_.inspect(packed, launch, workers_);
  }

 private:
  void multiply(const Task& task) const override {
    const std::byte* const extras = task.packed + design_.panels.bytes();
    const PanelGemm& products = products_.choose(task.packed, task.staged, stager_.elements());
    const auto& [images, groups, channels, cells] = task.box;
    for_each_gemm(task, [&](int64_t sum, MicroGemm gemm) {
      if (has_starts_)
        gemm.c_init = extras + starts_.offset(groups.first, 0, sum) + channels.first * starts_.lane_bytes;
      products.multiply(schedule_, sum, groups.first, channels, gemm,
                        [&](int64_t chunk) { long_sums_.after_block(chunk, task.sums, task.scratch); });
    });
  }

  /// Minus the sums that an x of nothing but its zero point would give.
  void find_starts(std::byte* packed, const Launch& launch) const {
    const Panels& panels = design_.panels;
    std::array<std::byte, kMaxKc * sizeof(std::int32_t)> excess;
    excess.fill(design_.arithmetic.x_excess);
    parallel_for(
        launch, workers_, panels.sets * panels.per_set() * starts_.rows, [&](int, int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t sum = task % starts_.rows;
            const int64_t panel = task / starts_.rows % panels.per_set();
            const int64_t group = task / starts_.rows / panels.per_set();
            std::byte* const sums =
                packed + panels.bytes() + starts_.offset(group, 0, sum) + panel * panels.width * panels.lane_bytes;
            const IndirectRow row{0, 0};
            std::array<KSegment, kMaxKc> runs;
            PrefetchList none = PrefetchList::empty();
            MicroGemm gemm{&none, excess.data(),  packed + panels.offset(group, panel), sums, &row, 1, runs.data(),
                           0,     kZeroRow.data()};
            for (const KSchedule::Block& chunk : schedule_.blocks(sum)) {
              gemm.segment_count = chunk.segment_count;
              std::transform(schedule_.segments(chunk), schedule_.segments(chunk) + chunk.segment_count,
                             runs.begin(), [](const KSegment& run) { return KSegment{0, run.b_row, run.count}; });
              products_.usual().kernel(panel)(gemm);
              gemm.c_init = nullptr;
            }
            for (std::uint32_t& lane : std::span(reinterpret_cast<std::uint32_t*>(sums), panels.width_of(panel)))
              lane = -lane;
          }
        });
  }

  DirectGemm products_;
  bool has_starts_;
  Panels starts_;  ///< One panel for each group, with a row for each phase.
};

class GroupLanes final : public Direct {
 public:
  GroupLanes(const ConvProblem& problem, const Target& target)
      : Direct(problem, {problem, Lanes::groups, target}, target),
        multiply_(kernels_for<MicroKernels>(target).lane_wise(design_.arithmetic.type)) {}

 private:
  void multiply(const Task& task) const override {
    const Panels& panels = design_.panels;
    const auto& [images, groups, channels, cells] = task.box;
    for_each_gemm(task, [&](int64_t sum, MicroGemm gemm) {
      const std::byte* const scalars = gemm.a;
      std::byte* const sums = gemm.c;
      gemm.c_init = kZeroRow.data();
      gemm.a_step = term_step_;
      gemm.b_step = panels.width * panels.lane_bytes;
      int64_t index = 0;
      for (const KSchedule::Block& chunk : schedule_.blocks(sum)) {
        gemm.segments = schedule_.segments(chunk);
        gemm.segment_count = chunk.segment_count;
        for (int64_t lane = 0; lane < groups.count; lane += panels.width) {
          for (int64_t channel = 0; channel < channels.count; ++channel) {
            gemm.a = scalars + lane * panels.lane_bytes;
            gemm.b = task.packed + panels.offset(channels.first + channel, (groups.first + lane) / panels.width);
            gemm.c = sums + (channel * layout_.strides.channel + lane) * panels.lane_bytes;
            multiply_(gemm);
          }
        }
        gemm.c_init = nullptr;
        long_sums_.after_block(index++, task.sums, task.scratch);
      }
    });
  }

  MicroKernels::Gemm multiply_;
};

}  // namespace

std::unique_ptr<Kernel> build_channel_lanes(const ConvProblem& problem, const Target& target) {
  return std::make_unique<ChannelLanes>(problem, target);
}

std::unique_ptr<Kernel> build_group_lanes(const ConvProblem& problem, const Target& target) {
  return std::make_unique<GroupLanes>(problem, target);
}

}  // namespace tilewright::cpu
