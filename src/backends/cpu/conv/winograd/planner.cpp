#include "backends/cpu/conv/winograd/planner.h"

#include <cmath>

#include "backends/cpu/conv/methods.h"
#include "backends/cpu/conv/winograd/costs.h"
#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

/// One way to cover an axis: an entry for each phase.
using AxisForm = std::vector<PatchAxis>;

/// Whether that method can take a phase, in one block of taps or in several.
bool takes(const Method& method, int64_t taps, int64_t stride) {
  return method.stride == stride && (taps <= method.taps || (stride == 1 && method.taps == method.results));
}

/// The phases of an axis share their tiles, so their patches must have as many results. Each takes the method with
/// the fewest points among those like `longest`, the method of the longest phase.
AxisForm covered_by(const Method& longest, const PhasedAxis& axis, std::span<const Method> methods) {
  AxisForm form;
  for (const Phase& phase : axis.phases) {
    PatchAxis& own = form.emplace_back(PatchAxis{&longest, phase.taps, axis.spacing, axis.in_step});
    if (phase.taps == 1) own.method = &kDirectMethod;
    for (const Method& method : methods) {
      if (phase.taps < axis.most_taps && method.results == longest.results && method.taps == phase.taps &&
          method.stride == axis.in_step && method.points < own.method->points * own.blocks())
        own.method = &method;
    }
  }
  return form;
}

/// The first has no transform.
std::vector<AxisForm> forms_of(const PhasedAxis& axis, std::span<const Method> methods) {
  std::vector<AxisForm> forms{covered_by(kDirectMethod, axis, {})};
  for (const Method& method : methods) {
    if (axis.most_taps == 1 || !takes(method, axis.most_taps, axis.in_step)) continue;
    // A method with taps to spare is of no use if a like one has fewer, but enough.
    const bool is_outdone = std::ranges::any_of(methods, [&](const Method& other) {
      return other.family == method.family && other.stride == method.stride && other.taps >= axis.most_taps &&
             other.taps < method.taps && (other.results == method.results || other.cells == method.cells);
    });
    if (!is_outdone) forms.push_back(covered_by(method, axis, methods));
  }
  return forms;
}

/// Why no form can take an axis. Every form reads the staged cells as one evenly spaced grid.
std::string_view obstacle_along(const PhasedAxis& axis) {
  // Patches of longer steps would not fit a cache.
  constexpr int64_t kLongestStep = 8;
  if (axis.phases.empty() || axis.out_step > kLongestStep) return "the phases are too many, or have no taps";
  if (axis.in_step > std::min<int64_t>(axis.most_taps, 2)) return "the stride is too long";
  if (axis.spacing > 1 && axis.in_step * axis.out_step > 1) return "an axis has both a stride and a dilation";
  if (axis.spacing == 1 && axis.reach > axis.most_taps) return "the phases do not read the same cells";
  return {};
}

Design plain_design(const ConvProblem& problem, const Target& target) {
  Target plain = target;
  plain.extensions = {};  // Transformed numbers are no longer bf16, or bytes.
  return {problem, Lanes::channels, plain};
}

/// Makes the tiles whole patches, and stages all that those read.
Design fitted(Design design, const Form& form) {
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    PhasedAxis& axis = design.axes[i];
    int64_t read = 0;
    for (std::size_t index = 0; index < axis.phases.size(); ++index) {
      const Phase& phase = axis.phases[index];
      const PatchAxis& own = form.axes[i][index];
      const int64_t taps = own.cells_read() - (own.method->results - 1) * own.stride;
      axis.taps += taps - phase.taps;
      axis.most_taps = std::max(axis.most_taps, taps);
      axis.reach = std::max(axis.reach, phase.offset - axis.least_offset + (taps - 1) * axis.spacing);
      design.step_unit[i] = std::max(design.step_unit[i], own.unit());
      const int64_t last_step = axis.steps_of({0, axis.out_length}, phase).end() - 1;
      read = std::max(read, last_step * axis.in_step + phase.offset + (phase.taps - 1) * axis.spacing + 1);
    }
    // The last patch overhangs the results. Cells that none of them reads would only bring their rounding errors.
    axis.in_length = std::min(axis.in_length, read);
  }
  return design;
}

struct Choice {
  Form form;
  double cycles = std::numeric_limits<double>::infinity();
};

Choice cheapest_form(const ConvProblem& problem, const Design& design, const Target& target) {
  const TransformKernels::Methods& methods = methods_for(problem.is_quantized(), target);
  const std::array options{forms_of(design.axes[0], methods.fast), forms_of(design.axes[1], methods.fast),
                           forms_of(design.axes[2], methods.fast)};
  const FormCosts costs(problem, design, target);
  Choice best;
  // Where channels are alike their rounding errors add up, and the transforms magnify them. Longer blocks were at
  // most 2% faster on Zen 5.
  constexpr int64_t kFloatKc = 64;
  Form form{.axes = {}, .most_kc = problem.is_quantized() ? kMaxKc : kFloatKc, .copying = &methods.copying};
  for_each_index({std::ssize(options[0]), std::ssize(options[1]), std::ssize(options[2])},
                 [&](const Spatial& choice) {
                   if (choice == Spatial{}) return;
                   for (std::size_t i = 0; i < kSpatialAxes; ++i) form.axes[i] = options[i][choice[i]];
                   for (const bool keeps : {true, false}) {
                     form.keeps_weights = keeps;
                     if (!costs.allows(form)) continue;
                     const double cycles = costs.cycles(form);
                     if (cycles < best.cycles) best = {form, cycles};
                   }
                 });
  return best;
}

WinogradPlan tiled(const ConvProblem& problem, const Design& plain, const Form& form, const Target& target) {
  const Design design = fitted(plain, form);
  const FormCosts costs(problem, plain, target);
  const auto estimate = [&](const Extents& tile, const Spatial& steps, const StagedAxes&) {
    return costs.effort(form, tile, steps);
  };
  return {form, design, choose_tile(problem, design, estimate, target)};
}

}  // namespace

const TransformKernels::Methods& methods_for(bool integers, const Target& target) {
  const TransformKernels& kernels = kernels_for<TransformKernels>(target);
  return integers ? kernels.integers : kernels.floats;
}

WinogradPlan plan_winograd(const ConvProblem& problem, const Target& target) {
  const Design plain = plain_design(problem, target);
  return tiled(problem, plain, cheapest_form(problem, plain, target).form, target);
}

std::optional<WinogradPlan> plan_keeping(ConvProblem problem, const Form& form, const Target& target) {
  if (std::exchange(problem.has_constant_weight, true) || form.keeps_weights) return std::nullopt;
  Form keeping = form;
  keeping.keeps_weights = true;
  const Design plain = plain_design(problem, target);
  const FormCosts costs(problem, plain, target);
  if (!costs.allows(keeping) || costs.cycles(keeping) >= costs.cycles(form)) return std::nullopt;
  return tiled(problem, plain, keeping, target);
}

Verdict consider_winograd(const ConvProblem& problem, const Target& target) {
  if (problem.direct) return Verdict::cannot("precision is 'direct'");
  if (problem.sums() == DType::f64) return Verdict::cannot("the sums are float64");
  const Design design = plain_design(problem, target);
  for (const PhasedAxis& axis : design.axes) {
    if (const std::string_view why = obstacle_along(axis); !why.empty()) return Verdict::cannot(why);
  }
  if (design.most_taps() == 1) return Verdict::cannot("the phases have one tap each");
  const Choice choice = cheapest_form(problem, design, target);
  if (std::isinf(choice.cycles)) return Verdict::cannot("the sums are too long, or the patches too large");
  if (choice.cycles > FormCosts(problem, design, target).direct_cycles())
    return Verdict::passes("the transforms would cost more than they save");
  return Verdict::takes();
}

}  // namespace tilewright::cpu
