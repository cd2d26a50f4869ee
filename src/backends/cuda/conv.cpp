// Each phase is a product: a chunk of x is unfolded into L2, multiplied by the packed weight, and written back.
#include <map>
#include <set>

#include "backends/cuda/conv_parts.h"
#include "backends/cuda/strategies.h"

namespace tilewright::cuda {
namespace {

/// Each takes three launches, and some of the planner's time.
constexpr int64_t kMostPhases = 1024;

Epilogue epilogue_of(Program& program, const ConvProblem& problem) {
  Epilogue epilogue{list_of(program, problem.bias),
                    nonlinearity_of(problem.epilogue.activation),
                    problem.epilogue.activation.slope,
                    problem.out_channels,
                    {}};
  for (std::size_t i = 0; i < problem.results.size(); ++i) {
    const auto& [strides, format] = problem.results[i];
    Epilogue::Result& result = epilogue.results[i] = result_of(program, format, problem.is_quantized());
    result.channel_stride = strides.channel;
    result.group_stride = strides.channel * problem.out_channels;
    std::ranges::copy(std::array{strides.image, strides.cell[0], strides.cell[1], strides.cell[2]}, result.strides);
  }
  return epilogue;
}

void bind(const Run& run, Epilogue& epilogue, const std::array<int64_t, 2>& origins = {}) {
  epilogue.bias.data = run.last_input();
  for (std::size_t i = 0; i < run.launch.outputs.size(); ++i) epilogue.results[i].data = run.output(i) + origins[i];
}

bool is_channels_last(const ConvProblem& problem) {
  const DataStrides& strides = problem.results[0].strides;
  for (std::size_t i = kSpatialAxes; i-- > 0;) {
    if (problem.out_length(i) > 1)
      return strides.channel != 0 && std::abs(strides.channel) < std::abs(strides.cell[i]);
  }
  return true;
}

/// Packs a row for each output channel, with `taps` taps from `first` on, `spacing` apart, into the
/// `matrices` matrices that `params` describes. Returns their place among the packed bytes.
int64_t add_packing(Program& program, const ConvProblem& problem, UnfoldParams params, int64_t matrices,
                    const Spatial& taps, const Spatial& first, const Spatial& spacing) {
  params.all_rows = problem.out_channels;
  params.all_columns = problem.in_channels * taps[0] * taps[1] * taps[2];
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    params.axes[i] = {
        {}, divisor_of(taps[i]), 0, first[i], spacing[i], problem.axes[i].kernel, problem.weight.tap[i]};
  params.channels = divisor_of(problem.in_channels);
  params.image_stride = problem.weight.out;
  params.group_stride = problem.weight.group;
  params.channel_stride = problem.weight.in;
  params.loads_down = std::abs(problem.weight.out) < std::abs(problem.weight.in);
  params.rounds_to_tf32 = problem.hf32;
  const int64_t place =
      program.reserve_packed(capped_product({matrices, params.to.rows, params.to.columns, size_of(problem.dtype)}));
  program.add_packing([=, unfold = unfolder(program, problem.dtype)](const Run& run) {
    UnfoldParams p = params;
    p.from = run.weight;
    p.to.data = run.packed + place;
    unfold(run, p, p.to.blocks);
  });
  return place;
}

/// Of one row of all the matrices.
int64_t unfolded_bytes(const MatmulShape& shape) { return shape.matrices() * shape.depth * size_of(shape.dtype); }
int64_t sums_bytes(const ConvProblem& problem, const MatmulShape& shape) {
  return shape.matrices() * shape.columns * size_of(problem.sums());
}

/// The chunks of a phase have one shape, so that they share an algorithm.
MatmulShape product_of(const ConvProblem& problem, const PhasedAxes& axes, const Phases& phases, int64_t l2_bytes) {
  const UnfoldParams x = unfolding(problem, problem.x, problem.in_channels, axes, phases);
  const int64_t pieces = ceil_div(x.all_columns, deepest_piece(problem));
  MatmulShape shape{problem.dtype,
                    problem.hf32,
                    0,
                    round_up(problem.out_channels, MatmulShape::kSideUnit),
                    round_up(ceil_div(x.all_columns, pieces), MatmulShape::kDepthUnit),
                    pieces,
                    problem.groups};
  const int64_t fitting = l2_bytes / 2 / (unfolded_bytes(shape) + sums_bytes(problem, shape));
  const int64_t most = std::clamp(round_down(fitting, MatmulShape::kSideUnit), MatmulShape::kSideUnit,
                                  shape.is_int8() ? MatmulShape::kMostInt8Rows : MatmulShape::kLongestSide);
  shape.rows = round_up(ceil_div(x.all_rows, ceil_div(x.all_rows, most)), MatmulShape::kSideUnit);
  return shape;
}

class ProductPlanner {
 public:
  ProductPlanner(const ConvProblem& problem, Program& program)
      : problem_(problem),
        program_(program),
        axes_(phases_of(problem)),
        epilogue_(epilogue_of(program, problem)),
        write_back_(program.function("conv", "write_back_" + suffix_of(problem.sums()))),
        zero_point_(problem.x_zero_point - (problem.dtype == DType::u8 ? 128 : 0)) {}

  void plan() {
    int64_t unfolded = 0;
    int64_t sums = 0;
    int64_t own = 0;
    for_each_phase(axes_, [&](const Phases& phases) {
      const MatmulShape shape = shape_of(phases);
      unfolded = std::max(unfolded, capped_product({shape.rows, unfolded_bytes(shape)}));
      sums = std::max(sums, capped_product({shape.rows, sums_bytes(problem_, shape)}));
      own = std::max(own, matmuls_.try_emplace(shape, program_.gpu(), shape).first->second.workspace_bytes());
    });
    places_ = {program_.reserve(unfolded), program_.reserve(sums), program_.reserve(own)};
    for (const auto& [shape, matmul] : matmuls_)
      program_.note("product (rows, columns, depth, pieces)",
                    {shape.rows, shape.columns, shape.depth, shape.pieces});
    if (std::ranges::any_of(axes_, &PhasedAxis::has_holes)) add_bias_alone();
    for_each_phase(axes_, [&](const Phases& phases) { add_phase(phases); });
  }

 private:
  struct Places {
    int64_t unfolded;
    int64_t sums;
    int64_t matmul;
  };

  MatmulShape shape_of(const Phases& phases) const {
    return product_of(problem_, axes_, phases, program_.l2_bytes());
  }

  WriteBackParams writing(const Spatial& steps) const {
    WriteBackParams p{};
    for (std::size_t i = 0; i < kSpatialAxes; ++i) p.steps[i] = divisor_of(steps[i]);
    p.stores_down = !is_channels_last(problem_);
    p.epilogue = epilogue_;
    return p;
  }

  /// For the results that no tap reaches. The phases then overwrite the others.
  void add_bias_alone() {
    const Spatial lengths{problem_.out_length(0), problem_.out_length(1), problem_.out_length(2)};
    WriteBackParams params = writing(lengths);
    params.from = matrices_of(problem_.groups, problem_.images * lengths[0] * lengths[1] * lengths[2],
                              problem_.out_channels, 0, 0, 0);
    program_.add([params, write_back = write_back_](const Run& run) {
      WriteBackParams p = params;
      bind(run, p.epilogue);
      write_back(run, p, p.from.blocks);
    });
  }

  int64_t add_weights(const Phases& phases, const MatmulShape& shape) {
    Spatial first;
    Spatial spacing;
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      first[i] = problem_.transposed ? axes_[i].kernel - 1 - phases[i]->first_tap : phases[i]->first_tap;
      spacing[i] = problem_.transposed ? -axes_[i].tap_step : axes_[i].tap_step;
    }
    UnfoldParams packing{};
    unfold_into_factor(packing, shape, shape.columns, /*sums_over_rows=*/false);
    return add_packing(program_, problem_, packing, shape.matrices(), taps_of(phases), first, spacing);
  }

  /// x's zero point is taken out of the sums afterwards, times these.
  int64_t add_weight_sums(const MatmulShape& shape, int64_t weights) {
    const int64_t count = shape.columns * shape.groups;
    const int64_t place = program_.reserve_packed(count * size_of(DType::i32));
    program_.add_packing([=, sum = program_.function("conv", "row_sums")](const Run& run) {
      sum(run,
          RowSumsParams{reinterpret_cast<const std::int8_t*>(run.packed + weights),
                        reinterpret_cast<std::int32_t*>(run.packed + place), count, shape.depth},
          blocks_for(count * kWarp));
    });
    return place;
  }

  void add_phase(const Phases& phases) {
    const MatmulShape shape = shape_of(phases);
    const int64_t weights = add_weights(phases, shape);
    const int64_t weight_sums = zero_point_ != 0 ? add_weight_sums(shape, weights) : 0;

    UnfoldParams reading = unfolding(problem_, problem_.x, problem_.in_channels, axes_, phases);
    unfold_into_factor(reading, shape, shape.rows, /*sums_over_rows=*/false);
    reading.flipped_bits = problem_.dtype == DType::u8 ? 0x80 : 0;
    reading.filler = static_cast<std::uint8_t>(zero_point_);

    const Spatial steps = steps_of(axes_, phases);
    WriteBackParams storing = writing(steps);
    storing.pieces = shape.pieces;
    storing.piece_stride = shape.rows * shape.columns;
    storing.zero_point = zero_point_;
    std::array<int64_t, 2> origins{};
    for (std::size_t result = 0; result < problem_.results.size(); ++result) {
      for (std::size_t i = 0; i < kSpatialAxes; ++i) {
        int64_t& stride = storing.epilogue.results[result].strides[1 + i];
        origins[result] += phases[i]->first_result * stride;
        stride *= steps[i] > 1 ? axes_[i].out_step : 0;
      }
    }

    program_.add([=, places = places_, unfold = unfolder(program_, problem_.dtype), matmul = matmuls_.at(shape),
                  write_back = write_back_](const Run& run) {
      UnfoldParams in = reading;
      in.from = run.input(0);
      in.to.data = run.workspace + places.unfolded;
      WriteBackParams out = storing;
      bind(run, out.epilogue, origins);
      out.weight_sums = reinterpret_cast<const std::int32_t*>(run.packed + weight_sums);
      for (int64_t first = 0; first < in.all_rows; first += shape.rows) {
        in.first_row = out.first_row = first;
        out.from = matrices_of(shape.groups, std::min(shape.rows, in.all_rows - first), out.epilogue.channels,
                               out.pieces * out.piece_stride, shape.columns, 1);
        out.from.data = run.workspace + places.sums;
        unfold(run, in, in.to.blocks);
        matmul(run, in.to.data, run.packed + weights, out.from.data, run.workspace + places.matmul);
        write_back(run, out, out.from.blocks);
      }
    });
  }

  const ConvProblem& problem_;
  Program& program_;
  PhasedAxes axes_;
  Epilogue epilogue_;
  Function write_back_;
  std::int32_t zero_point_;  ///< As int8 sees it.
  std::map<MatmulShape, Matmul> matmuls_;
  Places places_{};
};

Verdict consider_products(const ConvProblem& problem, const Target& target) {
  if (const Verdict verdict = consider_type(problem, target); !verdict.applies) return verdict;
  if (problem.direct)
    return Verdict::cannot("precision is 'direct', and cuBLASLt's order of sums follows the shapes");
  int64_t phases = 1;
  for (const WindowAxis& axis : problem.axes)
    phases *= !problem.transposed ? 1 : axis.windows == 1 ? axis.kernel : std::min(axis.kernel, axis.stride);
  if (phases > kMostPhases) return Verdict::cannot("the stride splits the kernel into more than 1024 phases");
  const int64_t depth = problem.in_channels * problem.taps();
  if (capped_product({problem.groups, std::max(depth, problem.out_channels)}) > MatmulShape::kLongestSide ||
      problem.groups * ceil_div(depth, deepest_piece(problem)) > MatmulShape::kMostMatrices)
    return Verdict::cannot("cuBLASLt would have too many matrices, or too large ones");
  if (is_narrow(problem)) return kTooNarrow;
  const PhasedAxes axes = phases_of(problem);
  std::set<MatmulShape> shapes;
  for_each_phase(
      axes, [&](const Phases& each) { shapes.insert(product_of(problem, axes, each, target.cuda->l2_bytes)); });
  const auto has_algorithm = [&](const MatmulShape& shape) {
    return Matmul::has_algorithm(Gpu::of(target), shape);
  };
  return std::ranges::all_of(shapes, has_algorithm) ? Verdict::takes() : kNoAlgorithm;
}

void plan_products(const ConvProblem& problem, Program& program) { ProductPlanner(problem, program).plan(); }

void plan_direct(const ConvProblem& problem, Program& program) {
  const int64_t depth = problem.in_channels * problem.taps();
  const Spatial kernel{problem.axes[0].kernel, problem.axes[1].kernel, problem.axes[2].kernel};
  UnfoldParams packing{};
  packing.to = matrices_of(problem.groups, problem.out_channels, depth, problem.out_channels * depth, depth, 1);
  add_packing(program, problem, packing, problem.groups, kernel, {}, {1, 1, 1});
  DirectParams params = direct_params(problem);
  params.items = params.positions * problem.groups * problem.out_channels;
  params.is_channels_last = is_channels_last(problem);
  params.zero_point = problem.x_zero_point;
  params.epilogue = epilogue_of(program, problem);
  program.note("blocks", {blocks_for(params.items)});
  program.add([params, convolve = program.function("conv", "direct_" + suffix_of(problem.dtype))](const Run& run) {
    DirectParams p = params;
    p.x = run.input(0);
    p.other = run.packed;
    bind(run, p.epilogue);
    convolve(run, p, blocks_for(p.items));
  });
}

constexpr std::array kConvolutions{
    strategy<ConvProblem, plan_products>("products", consider_products),
    strategy<ConvProblem, plan_direct>("direct", consider_type),
};

}  // namespace

template <>
Strategies<ConvProblem> strategies() {
  return kConvolutions;
}

}  // namespace tilewright::cuda
