// The direct formula as an implicit GEMM for each phase. A row of A is a result's window, which the micro-kernel
// finds by indirection in the staged tile or in x itself.
#include <cstdlib>
#include <new>

#include "backends/cpu/conv/direct_gemm.h"
#include "backends/cpu/conv/indirection.h"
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
    return Effort{(rows + 1) * terms * vectors * design.skipping.time_share + phases * (100 + 3 * rows),
                  rows * sizeof(IndirectRow), terms * vectors * static_cast<double>(target.vector_bytes())};
  };
  return choose_tile(problem, design, estimate, target);
}

RegionSchedule schedule_of(const Design& design, const Stager& stager, int64_t term_step) {
  KSchedule whole;
  for_each_phase(stager.axes(),
                 [&](const Phases& phases) { add_direct_sum(whole, stager, phases, design.words(), term_step); });
  return {std::move(whole), design.axes, design.skipping, design.words(), term_step};
}

class Direct : public TiledConv {
 public:
  /// The list of phases is about as large as the schedule of their sums.
  int64_t table_bytes() const override { return 2 * schedule_.table_bytes(); }

 protected:
  /// Some rows of a tile, and the terms that they have in one block of k.
  struct Batch {
    const IndirectRow* rows;
    int64_t m;
    std::span<const KSegment> segments;

    void put_in(MicroGemm& gemm) const {
      gemm.rows = rows;
      gemm.m = m;
      gemm.segments = segments.data();
      gemm.segment_count = std::ssize(segments);
    }
  };

  /// One block of k of one phase, for all the tile's rows.
  struct Block {
    int64_t sum;    ///< The phase's index in the schedule.
    int64_t index;  ///< Among the phase's blocks.
    bool is_last;
    int64_t b_row;
    int64_t next_b_row;
    const std::byte* a;
    std::byte* c;
    std::span<const Batch> batches;
  };

  Direct(const ConvProblem& problem, const Design& design, const Target& target)
      : TiledConv(problem, design, direct_tile(problem, design, target), target),
        staged_(stager_.strides()),
        // With one channel to a group, a segment goes from tap to tap.
        term_step_(design.order == Lanes::channels ? design.arithmetic.word_bytes : staged_.channel),
        schedule_(schedule_of(design, stager_, term_step_)) {
    const int64_t row_bytes =
        tile_.images * tile_steps_[0] * tile_steps_[1] * tile_steps_[2] * int64_t{sizeof(IndirectRow)};
    rows_at_ = arena_.add(row_bytes);
    batched_rows_at_ = arena_.add(design.skipping.any() ? row_bytes : 0);
    region_ends_at_ = arena_.add((schedule_.most_regions() + 1) * int64_t{sizeof(int64_t)});
    batches_at_ = arena_.add(schedule_.most_regions() * int64_t{sizeof(Batch)});
  }

  /// Calls visit(block) for each block of each phase that has results in the tile.
  template <class Visit>
  void for_each_block(const Task& task, Visit visit) const {
    const KSchedule& whole = schedule_.whole();
    int64_t sums = 0;
    for_each_phase(design_.axes, [&](const Phases& phases) {
      Block block{sums++, 0, false, 0, 0, task.staged, task.sums, {}};
      std::array<Range, kSpatialAxes> steps;
      for (std::size_t i = 0; i < kSpatialAxes; ++i) {
        const PhasedAxis& axis = design_.axes[i];
        steps[i] = axis.steps_of(task.box.cells[i], *phases[i]);
        if (steps[i].count < 1) return;
        const int64_t first_cell =
            steps[i].first * axis.out_step + phases[i]->first_result - task.box.cells[i].first;
        block.a += (steps[i].first - task.steps[i].first) * staged_.cell[i];
        block.c += first_cell * layout_.strides.cell[i] * design_.arithmetic.word_bytes;
      }
      const RegionSchedule::Stretches stretches = schedule_.stretches(indices_of(design_.axes, phases));
      const RowsKey key = key_of(task, block.sum, steps, stretches);
      if (std::exchange(*task.listed_rows, key) != key) list_rows(task, steps, stretches);
      const std::span<const KSchedule::Block> blocks = whole.blocks(block.sum);
      for (const KSchedule::Block& terms : blocks) {
        block.is_last = &terms == &blocks.back();
        block.b_row = whole.segments(terms)->b_row;
        block.next_b_row = whole.next_row(terms);
        block.batches = list_batches(terms, task.scratch);
        visit(std::as_const(block));
        long_sums_.after_block(block.index++, task.sums, task.scratch);
      }
    });
  }

  DataStrides staged_;
  int64_t term_step_;
  RegionSchedule schedule_;

 private:
  /// Most tiles have the same rows as the one before, and so do most phases unless they have regions.
  RowsKey key_of(const Task& task, int64_t sum, const std::array<Range, kSpatialAxes>& steps,
                 const RegionSchedule::Stretches& stretches) const {
    RowsKey key{design_.skipping.any() ? sum : 0, task.box.images.count, steps};
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      for (const Stretch& stretch : stretches[i]) {
        if (stretch.steps.first <= steps[i].first && steps[i].end() <= stretch.steps.end())
          key.steps[i].first = stretch.steps.first;
      }
    }
    return key;
  }

  /// Lists the rows of those steps, one region after the other. Their offsets count from the first step.
  void list_rows(const Task& task, const std::array<Range, kSpatialAxes>& steps,
                 const RegionSchedule::Stretches& stretches) const {
    auto* const first_row = reinterpret_cast<IndirectRow*>(task.scratch + rows_at_);
    auto* region_end = reinterpret_cast<int64_t*>(task.scratch + region_ends_at_);
    const int64_t bytes = design_.arithmetic.word_bytes;
    IndirectRow* row = first_row;
    *region_end = 0;
    for_each_index(counts_of(stretches), [&](const Spatial& region) {
      BoxAxes axes;
      Offsets origin{};
      axes.add(task.box.images.count, layout_.strides.image * bytes, staged_.image);
      for (std::size_t i = 0; i < kSpatialAxes && !axes.is_empty(); ++i) {
        const Range own = stretches[i][region[i]].steps;
        const int64_t first = std::max(own.first, steps[i].first);
        // A single step may be too long to count in bytes.
        const int64_t out_step = steps[i].count > 1 ? design_.axes[i].out_step : 0;
        const Offsets stride{out_step * layout_.strides.cell[i] * bytes, staged_.cell[i]};
        origin = advanced(origin, stride, first - steps[i].first);
        axes.add(std::min(own.end(), steps[i].end()) - first, stride[kOut], stride[kIn]);
      }
      const Axis line = axes.take();
      axes.for_each([&](const Offsets& at) {
        list_evenly({origin[kIn] + at[kIn], origin[kOut] + at[kOut]}, {line.stride[kIn], line.stride[kOut]},
                    line.length, row);
        row += line.length;
      });
      *++region_end = row - first_row;
    });
  }

  std::span<const Batch> list_batches(const KSchedule::Block& block, std::byte* scratch) const {
    const auto* const rows = reinterpret_cast<const IndirectRow*>(scratch + rows_at_);
    const auto* const region_ends = reinterpret_cast<const int64_t*>(scratch + region_ends_at_);
    auto* batched_rows = reinterpret_cast<IndirectRow*>(scratch + batched_rows_at_);
    auto* const batches = reinterpret_cast<Batch*>(scratch + batches_at_);
    std::size_t count = 0;
    schedule_.for_each_batch(block, [&](const RegionSchedule::Batch& planned) {
      const auto& [segments, regions] = planned;
      const int64_t first = region_ends[regions.front()];
      Batch batch{rows + first, region_ends[regions.back() + 1] - first, segments};
      // The rows of consecutive regions are consecutive already.
      if (regions.back() - regions.front() >= std::ssize(regions)) {
        batch.rows = batched_rows;
        for (const int region : regions)
          batched_rows = std::copy(rows + region_ends[region], rows + region_ends[region + 1], batched_rows);
        batch.m = batched_rows - batch.rows;
      }
      if (batch.m > 0) new (batches + count++) Batch(batch);
    });
    return {batches, count};
  }

  // In the scratch memory.
  int64_t rows_at_;
  int64_t batched_rows_at_;
  int64_t region_ends_at_;
  int64_t batches_at_;
};

/// The packed panels are followed by what their type needs. For quads that is each phase's starting sums, which
/// take x's zero point out. For bf16 pairs it is a flag that says whether any weight is tiny.
class ChannelLanes final : public Direct {
 public:
  ChannelLanes(const ConvProblem& problem, const Design& design, const Target& target)
      : Direct(problem, design, target),
        products_(design_.panels, design_.arithmetic.type, target),
        has_starts_(design_.arithmetic.x_excess != std::byte{0}),
        starts_{design_.panels} {
    starts_.rows = has_starts_ ? schedule_.whole().sums() : 0;
    starts_.width = round_up(starts_.lanes, starts_.unit);
  }

  int64_t packed_bytes() const override { return design_.panels.bytes() + starts_.bytes() + kWorkspaceAlignment; }
  /// The starting sums follow the phases, and so the shape of x.
  std::string packed_form() const override { return has_starts_ ? "" : Direct::packed_form(); }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    Direct::pack(weight, packed, launch);
    if (has_starts_) find_starts(packed, launch);
    products_.inspect(packed, launch, workers_);
  }

 private:
  void multiply(const Task& task) const override {
    const Panels& panels = design_.panels;
    const PanelGemm& products = products_.choose(task.packed, task.staged, stager_.elements());
    const int64_t group = task.box.groups.first;
    const int64_t first = task.box.channels.first / panels.width;
    const int64_t end = ceil_div(task.box.channels.end(), panels.width);
    const int64_t next_tile = panels.offset(task.next.groups.first, task.next.channels.first / panels.width);
    for_each_block(task, [&](const Block& block) {
      const bool ends_tile = block.is_last && block.sum + 1 == schedule_.whole().sums();
      const int64_t next_block = ends_tile ? next_tile : panels.offset(group, first, block.next_b_row);
      for (int64_t panel = first; panel < end; ++panel) {
        const int64_t column = (panel - first) * panels.width * panels.lane_bytes;
        const int64_t next = panel + 1 < end ? panels.offset(group, panel + 1, block.b_row) : next_block;
        MicroGemm gemm{task.prefetches, block.a, task.packed + panels.offset(group, panel), block.c + column};
        gemm.b_prefetch = next - panels.offset(group, panel, block.b_row);
        if (block.index == 0)
          gemm.c_init = has_starts_ ? task.packed + start_at(group, panel, block.sum) : kZeroRow.data();
        MicroEpilogue epilogue = task.epilogue;
        if (design_.registers != ConvEpilogue::Registers::unused) {
          gemm.n = std::min(panels.width, panels.lanes - panel * panels.width);
          if (epilogue.column_bias != nullptr) epilogue.column_bias += column;
          if (epilogue.residual != nullptr) epilogue.residual += gemm.c - task.sums;
          if (block.is_last) gemm.epilogue = &epilogue;
        }
        for (const Batch& batch : block.batches) {
          if (batch.segments.empty() && block.index > 0 && gemm.epilogue == nullptr) continue;
          batch.put_in(gemm);
          products.kernel(panel)(gemm);
        }
      }
    });
  }

  int64_t start_at(int64_t group, int64_t panel, int64_t sum) const {
    const Panels& panels = design_.panels;
    return panels.bytes() + starts_.offset(group, 0, sum) + panel * panels.width * panels.lane_bytes;
  }

  /// A start is the negative of the sums that an x of nothing but its zero point would give.
  void find_starts(std::byte* packed, const Launch& launch) const {
    const Panels& panels = design_.panels;
    const KSchedule& whole = schedule_.whole();
    std::array<std::byte, kMaxKc * sizeof(std::int32_t)> excess;
    excess.fill(design_.arithmetic.x_excess);
    parallel_for(
        launch, workers_, panels.sets * panels.per_set() * starts_.rows, [&](int, int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t sum = task % starts_.rows;
            const int64_t panel = task / starts_.rows % panels.per_set();
            const int64_t group = task / starts_.rows / panels.per_set();
            std::byte* const sums = packed + start_at(group, panel, sum);
            const IndirectRow row{0, 0};
            std::array<KSegment, kMaxKc> segments;
            PrefetchList none = PrefetchList::empty();
            MicroGemm gemm{
                &none, excess.data(),  packed + panels.offset(group, panel), sums, &row, 1, segments.data(),
                0,     kZeroRow.data()};
            for (const KSchedule::Block& block : whole.blocks(sum)) {
              gemm.segment_count = block.segment_count;
              std::transform(whole.segments(block), whole.segments(block) + block.segment_count, segments.begin(),
                             [](const KSegment& segment) { return KSegment{0, segment.b_row, segment.count}; });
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
    const Range groups = task.box.groups;
    const Range channels = task.box.channels;
    for_each_block(task, [&](const Block& block) {
      MicroGemm gemm{task.prefetches};
      block.batches.front().put_in(gemm);  // Nothing is skipped, so there is one batch.
      gemm.c_init = block.index == 0 ? kZeroRow.data() : nullptr;
      gemm.a_step = term_step_;
      gemm.b_step = panels.width * panels.lane_bytes;
      for (int64_t lane = 0; lane < groups.count; lane += panels.width) {
        for (int64_t channel = 0; channel < channels.count; ++channel) {
          gemm.a = block.a + lane * panels.lane_bytes;
          gemm.b = task.packed + panels.offset(channels.first + channel, (groups.first + lane) / panels.width);
          gemm.c = block.c + (channel * layout_.strides.channel + lane) * panels.lane_bytes;
          multiply_(gemm);
        }
      }
    });
  }

  MicroKernels::Gemm multiply_;
};

/// Whether the offset of every tap from the start of x fits an integer with room to spare, in the padding too.
bool has_small_offsets(const ConvProblem& problem, const PhasedAxes& axes) {
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const PhasedAxis& axis = axes[i];
    const std::optional<int64_t> steps = bounded_product(ceil_div(axis.out_length, axis.out_step), axis.in_step);
    if (!steps || !bounded_product(*steps + axis.reach + std::abs(axis.least_offset), problem.x.cell[i]))
      return false;
  }
  return true;
}

Design channel_design(const ConvProblem& problem, bool reads_in_place, const Target& target) {
  Design design(problem, Lanes::channels, target);
  design.reads_in_place = reads_in_place;
  // The last block of k finishes a result, unless its sum is compensated or it has no terms at all.
  const GemmType type = design.arithmetic.type;
  if ((type == GemmType::f32 || type == GemmType::f64) && !LongSums::are_needed(design.longest_sum) &&
      std::ranges::none_of(design.axes, &PhasedAxis::has_holes)) {
    const auto& [strides, format] = problem.results[0];
    const bool fits =
        format.dtype == problem.sums() && (strides.channel == size_of(format.dtype) || problem.out_channels == 1);
    design.registers = fits ? ConvEpilogue::Registers::into_result : ConvEpilogue::Registers::into_buffer;
  }
  // The starting sums of quads allow for every tap.
  if (design.arithmetic.x_excess == std::byte{0}) {
    design.skipping = reads_in_place ? full_skipping(problem, design.axes, design.words()).value_or(Skipping{})
                                     : best_skipping(problem, design.axes, design.words());
  }
  return design;
}

}  // namespace

Verdict consider_in_place(const ConvProblem& problem, const Target& target) {
  if (problem.dtype != problem.sums() || problem.hf32) return Verdict::cannot("the numbers need converting");
  if (problem.in_channels == 0) return Verdict::cannot("there are no channels");
  if (problem.in_channels > 1 && problem.x.channel != size_of(problem.dtype))
    return Verdict::cannot("the channels of x are not adjacent");
  const Design staged = channel_design(problem, false, target);
  if (!has_small_offsets(problem, staged.axes)) return Verdict::cannot("the steps are too long");
  const std::optional<Skipping> skipping = full_skipping(problem, staged.axes, staged.words());
  if (!skipping) return Verdict::cannot("not all the taps in the padding can be skipped");
  // Staging costs at least this much, on Zen 5.
  constexpr double kStagingShare = 1.05;
  if (skipping->time_share > staged.skipping.time_share * kStagingShare)
    return Verdict::passes("the padding cuts the results into regions that are too small");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_in_place(const ConvProblem& problem, const Target& target) {
  return std::make_unique<ChannelLanes>(problem, channel_design(problem, true, target), target);
}

std::unique_ptr<Kernel> build_channel_lanes(const ConvProblem& problem, const Target& target) {
  return std::make_unique<ChannelLanes>(problem, channel_design(problem, false, target), target);
}

std::unique_ptr<Kernel> build_group_lanes(const ConvProblem& problem, const Target& target) {
  return std::make_unique<GroupLanes>(problem, target);
}

}  // namespace tilewright::cpu
