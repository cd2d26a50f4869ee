#include "ops/conv.h"

#include <cmath>

#include "backends/reference/arithmetic.h"
#include "backends/reference/elements.h"
#include "backends/reference/expr.h"
#include "backends/reference/quantize.h"
#include "backends/reference/strategies.h"
#include "ops/fused_conv.h"
#include "ops/pad_maps.h"

namespace tilewright::reference {
namespace {

Spatial kernel_of(const Convolution& problem) {
  return {problem.axes[0].kernel, problem.axes[1].kernel, problem.axes[2].kernel};
}

Spatial out_lengths(const Convolution& problem) {
  return {problem.out_length(0), problem.out_length(1), problem.out_length(2)};
}

/// The position in x that a tap joins to a position of the result, if there is one.
std::optional<Spatial> source_of(const Convolution& problem, const Spatial& at, const Spatial& tap) {
  Spatial source;
  for (std::size_t i = 0; i < kSpatialAxes; ++i) {
    const WindowAxis& axis = problem.axes[i];
    if (problem.transposed) {
      const int64_t start = at[i] + axis.before - tap[i] * axis.dilation;
      if (start % axis.stride != 0) return std::nullopt;
      source[i] = start / axis.stride;
    } else {
      source[i] = axis.start(at[i]) + tap[i] * axis.dilation;
    }
    if (source[i] < 0 || source[i] >= problem.in_length(i)) return std::nullopt;
  }
  return source;
}

int64_t offset_of(const DataStrides& strides, int64_t image, int64_t group, int64_t channel, const Spatial& at) {
  return image * strides.image + group * strides.group + channel * strides.channel + dot(at, strides.cell);
}

/// Calls visit(group, out, in, tap, offset) for each element of the weight, in that order.
template <class Visit>
void for_each_weight(const Convolution& problem, Visit visit) {
  const WeightStrides& strides = problem.weight;
  for (int64_t group = 0; group < problem.groups; ++group) {
    for (int64_t out = 0; out < problem.out_channels; ++out) {
      for (int64_t in = 0; in < problem.in_channels; ++in) {
        for_each_index(kernel_of(problem), [&](const Spatial& tap) {
          visit(group, out, in, tap,
                group * strides.group + out * strides.out + in * strides.in + dot(tap, strides.tap));
        });
      }
    }
  }
}

long double operand(const Convolution& problem, long double value) {
  if (!problem.hf32 || !std::isfinite(value) || value == 0) return value;
  const int exponent = std::max(std::ilogb(value), -126);
  return static_cast<float>(std::ldexp(std::round(std::ldexp(value, 10 - exponent)), exponent - 10));
}

long double operand(const Convolution& problem, DType dtype, const std::byte* element) {
  return operand(problem, read_element(dtype, element).real);
}

/// Measures the result as it has been stored.
void write_factors(const ConvProblem& problem, const ConvProblem::Statistics& statistics, const Launch& launch) {
  const int64_t images = problem.images / statistics.images;
  const int64_t channels = problem.groups * problem.out_channels / statistics.groups;
  for (int64_t group = 0; group < statistics.images * statistics.groups; ++group) {
    const auto average = [&](auto term) {
      Sum sum;
      long double count = 0;
      for_each_index({1, images, channels}, [&](const Spatial& plane) {
        for_each_index(out_lengths(problem), [&](const Spatial& at) {
          const int64_t offset = offset_of(problem.results[0].strides, group / statistics.groups + plane[1], 0,
                                           group % statistics.groups * channels + plane[2], at);
          sum.add(term(read_element(problem.dtype, launch.output(0) + offset).real));
          ++count;
        });
      });
      return sum.total() / count;
    };
    const long double mean = average([](long double y) { return y; });
    const long double variance = average([&](long double y) { return (y - mean) * (y - mean); });
    const std::array factors =
        NormFactors(static_cast<double>(mean), static_cast<double>(variance), statistics.eps).all();
    for (std::size_t i = 0; i < factors.size(); ++i) {
      for (int64_t entry = group * channels; entry < (group + 1) * channels; ++entry)
        write_entry(statistics.factors[i], launch.output(1 + i), entry, factors[i]);
    }
  }
}

/// Its packed weight is the weight's values, as doubles, in the order of for_each_weight.
class ConvLoops final : public Kernel {
 public:
  ConvLoops(ConvProblem problem, const Target& /*target*/) : problem_(std::move(problem)) {}

  int64_t packed_bytes() const override {
    return bounded_product(problem_.groups * problem_.out_channels * filter_size(), sizeof(double))
        .value_or(kMaxBytes);
  }

  void pack(const std::byte* weight, std::byte* packed, const Launch& /*launch*/) const override {
    auto* next = reinterpret_cast<double*>(packed);
    for_each_weight(problem_, [&](int64_t, int64_t, int64_t, const Spatial&, int64_t offset) {
      *next++ = static_cast<double>(operand(problem_, problem_.weight_dtype(), weight + offset));
    });
  }

  void run(const Launch& launch) const override {
    Launch up_to_prologue = launch;
    up_to_prologue.inputs = launch.inputs.first(launch.inputs.size() - problem_.inputs_after_prologue());
    std::optional<EpilogueEvaluator> prologue;
    if (problem_.prologue) prologue.emplace(*problem_.prologue, up_to_prologue);
    for (int64_t image = 0; image < problem_.images; ++image) {
      for (int64_t channel = 0; channel < problem_.groups * problem_.out_channels; ++channel) {
        for_each_index(out_lengths(problem_), [&](const Spatial& at) {
          write(launch, image, channel, at, sum_at(launch, prologue, image, channel, at));
        });
      }
    }
    if (problem_.statistics) write_factors(problem_, *problem_.statistics, launch);
  }

 private:
  int64_t filter_size() const { return problem_.in_channels * problem_.taps(); }

  /// The element of x that the convolution sees at a position, which counts the pads.
  long double x_at(const Launch& launch, const std::optional<EpilogueEvaluator>& prologue, int64_t image,
                   int64_t channel, Spatial at) const {
    for (std::size_t i = 0; problem_.pads && i < kSpatialAxes; ++i)
      at[i] = run_from(problem_.pads->mode, problem_.pads->axes[i], at[i]).cell;
    const long double x =
        read_element(problem_.dtype, launch.input(0) + offset_of(problem_.x, image, 0, channel, at)).real;
    return prologue ? rounded((*prologue)(x, Dims{image, channel, at[0], at[1], at[2]}), problem_.dtype) : x;
  }

  long double sum_at(const Launch& launch, const std::optional<EpilogueEvaluator>& prologue, int64_t image,
                     int64_t channel, const Spatial& at) const {
    const int64_t first_in = channel / problem_.out_channels * problem_.in_channels;
    const double* weight = reinterpret_cast<const double*>(launch.packed) + channel * filter_size();
    Sum sum;
    for_each_index(kernel_of(problem_), [&](const Spatial& tap) {
      const std::optional<Spatial> source = source_of(problem_, at, tap);
      for (int64_t in = 0; source && in < problem_.in_channels; ++in) {
        const long double x = operand(problem_, x_at(launch, prologue, image, first_in + in, *source));
        sum.add((x - problem_.x_zero_point) * weight[in * problem_.taps()]);
      }
      if (problem_.in_channels > 0) ++weight;
    });
    if (problem_.bias) {
      const std::byte* const bias = launch.input(launch.inputs.size() - 1 - problem_.epilogue.operands.size());
      sum.add(read_entry(*problem_.bias, bias, channel));
    }
    return sum.total();
  }

  void write(const Launch& launch, int64_t image, int64_t channel, const Spatial& at, long double sum) const {
    for (std::size_t i = 0; i < problem_.results.size(); ++i) {
      const auto& [strides, format] = problem_.results[i];
      std::byte* const element = launch.output(i) + offset_of(strides, image, 0, channel, at);
      if (problem_.is_quantized()) {
        write_back(format, channel, static_cast<std::int32_t>(static_cast<int64_t>(sum)), element);
      } else {
        const EpilogueEvaluator finish(problem_.epilogue, launch);
        write_element(format.dtype, element, {finish(sum, Dims{image, channel, at[0], at[1], at[2]})});
      }
    }
  }

  ConvProblem problem_;
};

}  // namespace

template <>
Strategies<ConvProblem> strategies() {
  static constexpr std::array<Strategy<ConvProblem>, 1> kOnly{{
      {"loops", takes_anything<ConvProblem>, build_as<ConvLoops, ConvProblem>},
  }};
  return kOnly;
}

template <>
void evaluate(const WeightGradProblem& problem, const Launch& launch) {
  for_each_weight(problem, [&](int64_t group, int64_t out, int64_t in, const Spatial& tap, int64_t offset) {
    Sum sum;
    for (int64_t image = 0; image < problem.images; ++image) {
      for_each_index(out_lengths(problem), [&](const Spatial& at) {
        const std::optional<Spatial> source = source_of(problem, at, tap);
        if (!source) return;
        sum.add(operand(problem, problem.dtype, launch.input(0) + offset_of(problem.x, image, group, in, *source)) *
                operand(problem, problem.dtype, launch.input(1) + offset_of(problem.grad, image, group, out, at)));
      });
    }
    write_element(problem.dtype, launch.output(0) + offset, {sum.total()});
  });
}

}  // namespace tilewright::reference
