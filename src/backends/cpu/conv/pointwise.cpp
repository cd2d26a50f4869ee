// A filter of one tap on planar tensors is a plain GEMM. The weight is A, the planes of x are the rows of B, and
// those of the result are the rows of C. So nothing is transposed, and the sums go straight to the result. B is
// read where it lies: on Zen 5, packing it first took up to four times as long, and was faster in no case tried.
#include "backends/cpu/conv/epilogue.h"
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/gemm/k_blocks.h"
#include "backends/cpu/gemm/pack_kernels.h"
#include "backends/cpu/gemm/panels.h"
#include "backends/cpu/parallel.h"
#include "plan/kernel.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

/// The blocks of k are added up without compensation, so there must be few of them.
constexpr int64_t kMostChannels = 32 * kMaxKc;

/// The height of the widest micro-tile, in output channels.
constexpr int64_t kMr = 6;

// The axes of the grid of tiles.
constexpr std::size_t kChannels = 2;
constexpr std::size_t kPositions = 3;

int64_t positions_of(const ConvProblem& problem) {
  return problem.out_length(0) * problem.out_length(1) * problem.out_length(2);
}

int64_t panel_bytes(const Target& target) {
  return MicroKernels::max_nr_vectors(target.isa) * target.vector_bytes();
}

int64_t kc_of(const ConvProblem& problem) { return balanced_kc(problem.in_channels); }

bool has_dense_planes(const ConvProblem& problem, const DataStrides& strides) {
  int64_t bytes = size_of(problem.dtype);
  for (std::size_t i = kSpatialAxes; i-- > 0; bytes *= problem.out_length(i)) {
    if (problem.out_length(i) > 1 && strides.cell[i] != bytes) return false;
  }
  return true;
}

TileGrid grid_of(const ConvProblem& problem, const Target& target) {
  constexpr int64_t kTilesPerCore = 4;
  // Memory delivers runs at full speed from about this length.
  constexpr int64_t kGoodRunBytes = 2048;
  const int64_t bytes = size_of(problem.dtype);
  const int64_t panel = panel_bytes(target);
  const DataStrides& x = problem.x;
  const DataStrides& out = problem.results[0].strides;
  const int64_t panels = ceil_div(positions_of(problem) * bytes, panel);

  // Longer stretches were no faster on Zen 5, and these leave enough tiles to share out.
  const int64_t fitting =
      std::clamp<int64_t>(target.l2_bytes / 4 / (kc_of(problem) * panel), 1, kGoodRunBytes / panel);
  const int64_t wanted =
      ceil_div(target.cores > 1 ? kTilesPerCore * target.cores : 1, problem.images * problem.groups);
  // Each stretch reads the weight again, and each block of output channels reads x again. So stretches may be
  // short only where the weight is the smaller of the two, and blocks must not be small.
  const int64_t least_panels = problem.out_channels < positions_of(problem) ? 1 : 4;
  const int64_t stretches = std::max(ceil_div(panels, fitting), std::min(wanted, panels / least_panels));
  const int64_t blocks = std::clamp<int64_t>(problem.out_channels / (8 * kMr), 1, ceil_div(wanted, stretches));
  return {{{problem.images, {out.image, x.image}},
           {problem.groups, {out.group, x.group}},
           {problem.out_channels, {out.channel, 0}},
           {positions_of(problem), {bytes, bytes}}},
          {1, 1, round_up(ceil_div(problem.out_channels, blocks), kMr),
           std::min(ceil_div(panels, stretches) * panel / bytes, positions_of(problem))},
          {.block = {1, 1, 1, std::min(panel / bytes, positions_of(problem))}}};
}

class Pointwise final : public Kernel {
 public:
  Pointwise(const ConvProblem& problem, const Target& target)
      : problem_(problem),
        bytes_(size_of(problem.dtype)),
        lanes_(target.vector_bytes() / bytes_),
        nr_vectors_(MicroKernels::max_nr_vectors(target.isa)),
        kc_(kc_of(problem)),
        grid_(grid_of(problem, target)),
        mover_(bytes_, target),
        pack_(kernels_for<PackKernels>(target).copying(problem.dtype)),
        epilogue_(problem, ConvEpilogue::Registers::into_result, target),
        scratch_bytes_(round_up(kc_ * panel_bytes(target), kWorkspaceAlignment)) {
    for (int64_t vectors = 1; vectors <= nr_vectors_; ++vectors)
      kernels_.push_back(
          kernels_for<MicroKernels>(target).gemm(bytes_ == 8 ? GemmType::f64 : GemmType::f32, vectors));
    const double cost = static_cast<double>(problem.images * problem.groups * positions_of(problem)) *
                        static_cast<double>(problem.out_channels + 4) *
                        static_cast<double>(problem.in_channels + 4);
    workers_ = plan_workers(target, grid_.tiles(), static_cast<int64_t>(std::min(cost, double{kMaxBytes})));
  }

  int64_t packed_bytes() const override {
    return memory_product(problem_.groups * problem_.out_channels, problem_.in_channels * bytes_);
  }
  std::string packed_form() const override { return "a dense matrix for each group"; }

  void pack(const std::byte* weight, std::byte* packed, const Launch& /*launch*/) const override {
    const WeightStrides to = packed_strides();
    mover_.move(BoxAxes()
                    .add(problem_.groups, to.group, problem_.weight.group)
                    .add(problem_.out_channels, to.out, problem_.weight.out)
                    .add(problem_.in_channels, to.in, problem_.weight.in),
                weight, packed);
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      for (TileGrid::Cursor tile(grid_, begin); begin++ < end; tile.advance())
        run_tile(tile, launch.workspace + worker * scratch_bytes_, launch);
    });
  }

  int64_t workspace_bytes() const override { return workers_ * scratch_bytes_; }

  bool reads_unpacked_weight() const override { return true; }
  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"tile channels", {grid_.tile()[kChannels]}},
            {"tile positions", {grid_.tile()[kPositions]}},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}}};
  }

 private:
  /// A constant weight is held as a dense matrix for each group. Any other is read where it lies.
  WeightStrides packed_strides() const {
    const int64_t row = problem_.in_channels * bytes_;
    return {.group = problem_.out_channels * row, .in = bytes_, .out = row};
  }

  void run_tile(const TileGrid::Cursor& tile, std::byte* scratch, const Launch& launch) const {
    const int64_t first_channel = tile.along(1).first * problem_.out_channels + tile.along(kChannels).first;
    const int64_t channels = tile.along(kChannels).count;
    const int64_t terms = problem_.in_channels;
    const int64_t x_stride = problem_.x.channel;
    const int64_t c_stride = problem_.results[0].strides.channel;
    const Panels panels = Panels::balanced(1, 1, tile.along(kPositions).count, lanes_, nr_vectors_, bytes_);
    const int64_t last = (panels.per_set() - 1) * panels.width;
    const bool is_ragged = panels.lanes % lanes_ != 0;
    const MicroEpilogue of_tile = epilogue_.in_registers(launch, first_channel, tile.origin()[kOut]);

    const bool is_held = launch.packed != nullptr;
    const WeightStrides weight = is_held ? packed_strides() : problem_.weight;
    const std::byte* const a = (is_held ? launch.packed : launch.input(kWeightInput)) +
                               tile.along(1).first * weight.group + tile.along(kChannels).first * weight.out;

    MicroGemm gemm{.m = channels,
                   .a_step = weight.in == bytes_ ? MicroGemm::kDense : weight.in,
                   .a_stride = weight.out,
                   .c_stride = c_stride};
    MicroEpilogue epilogue = of_tile;
    std::swap(epilogue.row_bias, epilogue.column_bias);
    epilogue.residual_stride = c_stride;
    for (int64_t term = 0; term < terms; term += gemm.k) {
      gemm.k = std::min(kc_, terms - term);
      gemm.c_init = term == 0 ? kZeroRow.data() : nullptr;
      gemm.epilogue = term + gemm.k == terms ? &epilogue : nullptr;
      const std::byte* const x = launch.input(0) + tile.origin()[kIn] + term * x_stride;
      // A micro-kernel reads whole vectors of B, so a last panel that ends in part of one is copied.
      const int64_t last_bytes = round_up(panels.lanes - last, lanes_) * bytes_;
      if (is_ragged) pack_({x + last * bytes_, x_stride, bytes_}, gemm.k, panels.lanes - last, scratch, last_bytes);
      gemm.a = a + term * weight.in;
      for (int64_t column = 0; column < panels.lanes; column += panels.width) {
        const int64_t offset = column * bytes_;
        const bool is_packed = is_ragged && column == last;
        gemm.b = is_packed ? scratch : x + column * bytes_;
        gemm.b_step = is_packed ? MicroGemm::kDense : x_stride;
        gemm.c = launch.output(0) + tile.origin()[kOut] + offset;
        gemm.n = std::min(panels.width, panels.lanes - column);
        if (of_tile.residual != nullptr) epilogue.residual = of_tile.residual + offset;
        kernels_[(column == last ? last_bytes / bytes_ : panels.width) / lanes_ - 1](gemm);
      }
    }
    epilogue_.run_on_planes(launch, tile.along(0).first, {first_channel, channels}, tile.along(kPositions));
  }

  ConvProblem problem_;
  int64_t bytes_;
  int64_t lanes_;
  int64_t nr_vectors_;
  int64_t kc_;
  TileGrid grid_;
  BoxMover mover_;
  std::vector<MicroKernels::Gemm> kernels_;  ///< For panels of one vector, of two, and so on.
  PackKernels::Pack pack_;
  ConvEpilogue epilogue_;
  int64_t scratch_bytes_;
  int workers_ = 1;
};

}  // namespace

Verdict consider_pointwise(const ConvProblem& problem, const Target& target) {
  for (const WindowAxis& axis : problem.axes) {
    if (axis.kernel != 1 || axis.windows != axis.length || axis.before != 0 ||
        (axis.length > 1 && axis.stride != 1))
      return Verdict::cannot("the filter has several taps, a stride or padding");
  }
  if (problem.dtype != problem.sums() || problem.results[0].format.dtype != problem.dtype || problem.hf32)
    return Verdict::cannot("the numbers need converting");
  if (!has_dense_planes(problem, problem.x) || !has_dense_planes(problem, problem.results[0].strides))
    return Verdict::cannot("a plane is not one run");
  const int64_t bytes = positions_of(problem) * size_of(problem.dtype);
  if (positions_of(problem) == 1) return Verdict::cannot("a plane has one cell");
  if (problem.in_channels < 1 || problem.in_channels > kMostChannels)
    return Verdict::cannot("there are no channels, or very many");
  // Empty lanes matter less while the weights are small, since the other strategies must transpose those too.
  const bool has_small_weights =
      problem.out_channels * problem.in_channels * size_of(problem.dtype) <= 2 * target.l1_bytes;
  const double filled = static_cast<double>(bytes) / static_cast<double>(round_up(bytes, target.vector_bytes()));
  if (bytes <= target.vector_bytes() || filled < (has_small_weights ? 0.7 : 0.85))
    return Verdict::passes("a plane leaves too many lanes empty");
  if (problem.out_channels < 3)
    return Verdict::passes("the output channels are fewer than the micro-kernel's rows");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_pointwise(const ConvProblem& problem, const Target& target) {
  return std::make_unique<Pointwise>(problem, target);
}

}  // namespace tilewright::cpu
