// Runs a fast convolution on a tile, in any form. The float results that the guards do not admit are then computed
// again by the direct formula.
#include <optional>

#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/tiled_conv.h"
#include "backends/cpu/conv/winograd/fallback.h"
#include "backends/cpu/conv/winograd/nest.h"
#include "backends/cpu/conv/winograd/patch_guard.h"
#include "backends/cpu/conv/winograd/planner.h"
#include "backends/cpu/conv/winograd/weights.h"
#include "backends/cpu/gemm/panel_gemm.h"

namespace tilewright::cpu {
namespace {

/// Its packed weights are the plain panels, the transformed ones if it keeps them, the fallback's own, and the
/// weight guard's findings.
class Winograd final : public TiledConv {
 public:
  Winograd(const ConvProblem& problem, const WinogradPlan& plan, const Target& target)
      : TiledConv(problem, plan.design, plan.tile, target),
        problem_(problem),
        target_(target),
        form_(plan.form),
        weights_(form_, design_),
        fallback_at_(design_.panels.bytes() + (form_.keeps_weights ? weights_.panels().bytes() : 0)),
        products_(weights_.panels(), design_.arithmetic.type, target),
        cell_bytes_(round_up(design_.words(), design_.arithmetic.lanes) * kWordBytes),
        cells_{stager_.strides().image, stager_.cell_strides()},
        results_{layout_.strides.image * kWordBytes, {}},
        schedule_(form_.most_kc),
        prefetch_room_(form_.keeps_weights ? 0 : target.l2_bytes, target, arena_) {
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      results_.cell[i] = design_.axes[i].out_step * layout_.strides.cell[i] * kWordBytes;
    int64_t nest_bytes = 0;
    int64_t weight_bytes = 0;
    for_each_phase(stager_.axes(), [&](const Phases& phases) {
      const Part& part = add_part(phases, form_.patch(indices_of(stager_.axes(), phases)));
      nest_bytes = std::max(nest_bytes, part.nest.scratch_bytes());
      weight_bytes = std::max(weight_bytes, part.patch.points() * part.weight_point_bytes);
    });
    nest_at_ = arena_.add(nest_bytes);
    weights_at_ = arena_.add(form_.keeps_weights ? 0 : weight_bytes);
    if (problem.is_quantized()) return;  // Integer transforms are exact.
    refused_at_ =
        arena_.add(tile_.images * tile_steps_[0] * tile_steps_[1] * tile_steps_[2] * int64_t{sizeof(IndirectRow)});
    guards_ = {{form_, design_, target},
               {stager_.cells(), cells_, cell_bytes_, target, arena_},
               {problem, stager_, target}};
    findings_at_ = fallback_at_ + guards_->fallback.packed_bytes();
  }

  int64_t packed_bytes() const override { return guards_ ? findings_at_ + guards_->weights.bytes() : fallback_at_; }
  std::unique_ptr<Kernel> for_constant_weight() const override {
    const std::optional<WinogradPlan> plan = plan_keeping(problem_, form_, target_);
    return plan ? std::make_unique<Winograd>(problem_, *plan, target_) : nullptr;
  }
  std::string packed_form() const override {
    std::string form = concat("winograd ", TiledConv::packed_form(), form_.keeps_weights ? ", transformed" : "");
    for (const Part& part : parts_) {
      form +=
          concat(", from tap ", filter_index(stager_.axes(), part.phases, {}), " by ", schedule_.kc_of(part.terms));
      for (const PatchAxis& axis : part.patch.axes) {
        const Method& method = *axis.method;
        form += concat(" ", Dims{axis.taps, method.stride, method.taps, method.results, method.points});
      }
    }
    return guards_ ? form + guards_->weights.form() : form;
  }
  int64_t table_bytes() const override { return schedule_.table_bytes() + bytes_held(parts_); }
  int64_t workspace_bytes() const override {
    return std::max(TiledConv::workspace_bytes(), guards_ ? guards_->fallback.workspace_bytes() : 0);
  }

  /// The patch is that of the phase with the most points.
  Tiling tiling() const override {
    const Patch& patch =
        std::ranges::max_element(parts_, {}, [](const Part& part) { return part.patch.points(); })->patch;
    const auto figure = [&](auto of) {
      const Spatial values = patch.each(of);
      return std::vector<int64_t>(values.begin(), values.end());
    };
    Tiling figures{{"patch results", figure([](const PatchAxis& axis) { return axis.method->results; })},
                   {"patch points", figure([](const PatchAxis& axis) { return axis.method->points; })},
                   {"blocks of taps", figure(&PatchAxis::blocks)},
                   {"transformed weight bytes", {form_.keeps_weights ? weights_.panels().bytes() : 0}}};
    std::ranges::move(TiledConv::tiling(), std::back_inserter(figures));
    return figures;
  }

  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override {
    packer_.pack(weight, packed, launch, [&](const WeightPacker::Piece& piece) {
      if (form_.keeps_weights) weights_.keep(piece, packed, packed + design_.panels.bytes());
    });
    if (!guards_) return;
    guards_->weights.inspect(packed, packed + findings_at_, launch, packer_.workers());
    guards_->fallback.pack(weight, packed + fallback_at_, launch);
  }

 private:
  static constexpr int64_t kWordBytes = 4;

  struct Guards {
    WeightGuard weights;
    PatchGuard patches;
    Fallback fallback;
  };

  /// A phase's share of the work.
  struct Part {
    int64_t index;
    Phases phases;
    Patch patch;
    Nest nest;
    int64_t terms;       ///< Of each point's sum.
    int64_t first_sum;   ///< In the schedule, which has one for each point, or one for all if weights are not kept.
    int64_t first_cell;  ///< Its offset in the staged tile.
    int64_t first_result;  ///< Its offset in the tile's sums.
    /// From one point to the next, if the weights are transformed in the scratch memory.
    int64_t weight_point_bytes;
  };

  const Part& add_part(const Phases& phases, const Patch& patch) {
    const int64_t index = std::ssize(parts_);
    const int64_t words = design_.words();
    const int64_t terms = patch.blocks() * words;
    int64_t first_result = 0;
    for (std::size_t i = 0; i < kSpatialAxes; ++i)
      first_result += phases[i]->first_result * layout_.strides.cell[i] * kWordBytes;
    const Nest nest(patch, tile_.images, tile_steps_, {cells_, cells_.cell.back()},
                    {results_, layout_.strides.cell.back() * kWordBytes}, !form_.keeps_weights);
    parts_.push_back({index, phases, patch, nest, terms, schedule_.sums(), stager_.offset(phases, {}), first_result,
                      odd_lines(schedule_.kc_of(terms) * design_.panels.width * kWordBytes)});
    int64_t row = weights_.first_row(index);
    for (int64_t point = 0; point < (form_.keeps_weights ? patch.points() : 1); ++point) {
      schedule_.add_sum(terms, kWordBytes, [&](auto& cutter) {
        for_each_index(patch.each(&PatchAxis::blocks), [&](const Spatial& block) {
          cutter.add({nest.offset_of_block(block), std::exchange(row, row + words), words});
        });
      });
    }
    return parts_.back();
  }

  /// Transforms one block of k of one panel for all the points, and takes their sums through it while it is in
  /// cache. The micro-kernels meanwhile prefetch the next block's weights.
  void multiply_by_plain_weights(const Task& task, const Part& part, const Nest::Run& run) const {
    const Panels& plain = design_.panels;
    const Range panels{task.box.channels.first / plain.width, ceil_div(task.box.channels.count, plain.width)};
    const auto start_of = [&](int64_t panel) { return task.packed + plain.offset(task.box.groups.first, panel); };
    const int64_t kc = schedule_.kc_of(part.terms);
    const auto terms_from = [&](int64_t first) { return Range{first, std::min(kc, part.terms - first)}; };
    std::byte* const weights = task.scratch + weights_at_;
    std::array<KSegment, kMaxKc> segments;
    for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
      Range terms;
      for (const KSchedule::Block& block : schedule_.blocks(part.first_sum)) {
        terms = terms_from(terms.end());
        weights_.transform(part.index, start_of(panel), plain.width_of(panel) * kWordBytes, terms, weights,
                           part.weight_point_bytes);
        PrefetchLister lister(prefetch_room_, task.scratch);
        if (const int64_t next = panel + terms.end() / part.terms; next < panels.end()) {
          weights_.foresee(part.index, start_of(next), plain.width_of(next) * kWordBytes,
                           terms_from(terms.end() % part.terms), lister);
        }
        PrefetchList next_weights = lister.finish();
        for (int64_t i = 0; i < block.segment_count; ++i) {
          segments[i] = schedule_.segments(block)[i];
          segments[i].b_row -= schedule_.segments(block)->b_row;
        }
        const MicroKernels::Gemm kernel = products_.kernel(panel);
        for (int64_t point = 0; point < part.patch.points(); ++point) {
          MicroGemm gemm = run.operands(point);
          gemm.prefetches = next_weights.next < next_weights.end ? &next_weights : task.prefetches;
          gemm.b = weights + point * part.weight_point_bytes;
          gemm.b_prefetch = part.weight_point_bytes;
          gemm.c += (panel - panels.first) * plain.width * kWordBytes;
          gemm.segments = segments.data();
          gemm.segment_count = block.segment_count;
          gemm.c_init = terms.first == 0 ? kZeroRow.data() : nullptr;
          kernel(gemm);
        }
      }
    }
  }

  void multiply_patches(const Task& task, const Part& part, const Spatial& steps) const {
    const int64_t sum_bytes = round_up(task.box.channels.count, design_.arithmetic.lanes) * kWordBytes;
    const Nest::Run run(part.nest, task.box.images.count, steps, cell_bytes_, sum_bytes, task.scratch + nest_at_);
    const std::byte* const cells = task.staged + part.first_cell;
    std::byte* const results = task.sums + part.first_result;
    if (!form_.keeps_weights) {
      run.transform_cells(cells);
      multiply_by_plain_weights(task, part, run);
      return run.transform_sums(results);
    }
    const auto multiply_points = [&](PanelGemm::Batch points, MicroGemm gemm) {
      points.sums.first += part.first_sum;
      gemm.prefetches = task.prefetches;
      gemm.b = task.packed + design_.panels.bytes();
      products_.multiply(schedule_, points, task.box.groups.first, task.box.channels, gemm);
    };
    run.convolve(cells, results, std::cref(multiply_points));
  }

  /// Lists the results that the guards refuse, as rows for the direct formula.
  std::span<IndirectRow> screen(const Task& task, const Part& part, const Spatial& steps, const Guards& guards,
                                const Allowance& allowance) const {
    auto* const rows = reinterpret_cast<IndirectRow*>(task.scratch + refused_at_);
    const DataStrides staged = stager_.strides();
    std::size_t count = 0;
    const auto list = [&](int64_t image, const Spatial& step) {
      rows[count++] = {image * staged.image + dot(step, staged.cell),
                       part.first_result + image * results_.image + dot(step, results_.cell)};
    };
    if (allowance.is_empty()) {
      for (int64_t image = 0; image < task.box.images.count; ++image)
        for_each_index(steps, [&](const Spatial& step) { list(image, step); });
    } else {
      guards.patches.screen(part.patch, part.first_cell, task.box.images.count, steps, allowance, task.scratch,
                            list);
    }
    return {rows, count};
  }

  void multiply(const Task& task) const override {
    Allowance allowance;
    if (guards_) allowance = guards_->weights.allowance(task.packed + findings_at_, task.box.groups.first);
    if (guards_ && !allowance.is_empty()) guards_->patches.measure_cells(task.staged, task.scratch);
    for (const Part& part : parts_) {
      Spatial steps;
      for (std::size_t i = 0; i < kSpatialAxes; ++i)
        steps[i] = design_.axes[i].steps_of(task.box.cells[i], *part.phases[i]).count;
      const std::span<IndirectRow> refused =
          guards_ ? screen(task, part, steps, *guards_, allowance) : std::span<IndirectRow>();
      if (std::ssize(refused) < task.box.images.count * steps[0] * steps[1] * steps[2])
        multiply_patches(task, part, steps);
      if (guards_ && !refused.empty())
        guards_->fallback.multiply(task, stager_, part.index, refused, task.packed + fallback_at_, long_sums_);
    }
  }

  ConvProblem problem_;
  Target target_;
  Form form_;
  WeightTransform weights_;
  // Among the packed weights.
  int64_t fallback_at_;
  int64_t findings_at_ = 0;
  PanelGemm products_;
  int64_t cell_bytes_;     ///< One cell's input channels, in whole vectors.
  Nest::Strides cells_;    ///< Of the staged tile.
  Nest::Strides results_;  ///< Of the tile's sums, from one step of a phase to the next.
  std::optional<Guards> guards_;
  std::vector<Part> parts_;
  KSchedule schedule_;
  PrefetchLister::Room prefetch_room_;
  // In the scratch memory.
  int64_t nest_at_ = 0;
  int64_t weights_at_ = 0;
  int64_t refused_at_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> build_winograd(const ConvProblem& problem, const Target& target) {
  return std::make_unique<Winograd>(problem, plan_winograd(problem, target), target);
}

}  // namespace tilewright::cpu
