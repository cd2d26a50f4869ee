// A filter of one tap on planar tensors is the product of the weight and x as they lie. The weight gives the
// micro-kernel's scalars, and a few adjacent positions of x its panel, so nothing is transposed and no sum is
// moved.
#include "backends/cpu/conv/arithmetic.h"
#include "backends/cpu/conv/methods.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/gemm/k_blocks.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/streaming.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

/// Chunks are added up without compensation, so there must be few.
constexpr int64_t kMostChannels = 32 * kMaxKc;

/// Those of the micro-kernel: the output channels that go along the panels together.
constexpr int64_t kRows = 6;

// The axes of the grid of tiles.
constexpr std::size_t kChannels = 2;
constexpr std::size_t kPositions = 3;

int64_t positions_of(const ConvProblem& problem) {
  return problem.out_length(0) * problem.out_length(1) * problem.out_length(2);
}

int64_t panel_bytes(const Target& target) {
  return MicroKernels::max_nr_vectors(target.isa) * target.vector_bytes();
}

int64_t chunk_of(const ConvProblem& problem) { return balanced_kc(problem.in_channels); }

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

  // A tile's panels are read again for every few channels.
  const int64_t fitting =
      std::clamp<int64_t>(target.l2_bytes / 4 / (chunk_of(problem) * panel), 1, kGoodRunBytes / panel);
  const int64_t wanted =
      ceil_div(target.cores > 1 ? kTilesPerCore * target.cores : 1, problem.images * problem.groups);
  const int64_t stretches = std::max(ceil_div(panels, fitting), std::min(wanted, panels / 4));
  // Each block of channels gathers the panels anew.
  const int64_t blocks = std::clamp<int64_t>(problem.out_channels / (8 * kRows), 1, ceil_div(wanted, stretches));
  return {
      {{problem.images, {out.image, x.image}},
       {problem.groups, {out.group, x.group}},
       {problem.out_channels, {out.channel, 0}},
       {positions_of(problem), {bytes, bytes}}},
      {1, 1, round_up(ceil_div(problem.out_channels, blocks), kRows), ceil_div(panels, stretches) * panel / bytes},
      {.block = {1, 1, 1, panel / bytes}}};
}

class Pointwise final : public Kernel {
 public:
  Pointwise(const ConvProblem& problem, const Target& target)
      : problem_(problem),
        bytes_(size_of(problem.dtype)),
        panel_bytes_(panel_bytes(target)),
        grid_(grid_of(problem, target)),
        mover_(bytes_, target),
        gather_(kernels_for<MicroKernels>(target).pack_overlapping),
        multiply_(kernels_for<MicroKernels>(target).gemm(bytes_ == 8 ? GemmType::f64 : GemmType::f32,
                                                         MicroKernels::max_nr_vectors(target.isa))),
        panels_at_(arena_.add(
            ceil_div(std::max(grid_.tile()[kPositions], grid_.tail()[kPositions]) * bytes_, panel_bytes_) *
            (chunk_of(problem) * panel_bytes_ + kLineBytes))),
        bias_at_(arena_.add(grid_.tile()[kChannels] * bytes_)) {
    if (problem.bias || problem.activation != Activation{})
      finish_ = kernels_for<ConvKernels>(target).finisher(problem.dtype, problem.activation.kind);
    for (int64_t row = 0; row < std::min(2 * kRows, problem.out_channels); ++row)
      rows_[row] = {row * problem.in_channels * bytes_, row * problem.results[0].strides.channel};
    const double cost = static_cast<double>(problem.images * problem.groups * positions_of(problem)) *
                        static_cast<double>(problem.out_channels + 4) *
                        static_cast<double>(problem.in_channels + 4);
    workers_ = plan_workers(target, grid_.tiles(), static_cast<int64_t>(std::min(cost, double{kMaxBytes})));
  }

  int64_t packed_bytes() const override {
    return memory_product(problem_.groups * problem_.out_channels, problem_.in_channels * bytes_);
  }

  void pack(const std::byte* weight, std::byte* packed, const Launch& /*launch*/) const override {
    const int64_t row = problem_.in_channels * bytes_;
    mover_.move(BoxAxes()
                    .add(problem_.groups, problem_.out_channels * row, problem_.weight.group)
                    .add(problem_.out_channels, row, problem_.weight.out)
                    .add(problem_.in_channels, bytes_, problem_.weight.in),
                weight, packed);
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      for (TileGrid::Cursor tile(grid_, begin); begin++ < end; tile.advance())
        run_tile(tile, launch.workspace + worker * arena_.bytes(), launch);
    });
  }

  int64_t workspace_bytes() const override { return workers_ * arena_.bytes(); }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"tile channels", {grid_.tile()[kChannels]}},
            {"tile positions", {grid_.tile()[kPositions]}},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}}};
  }

 private:
  void run_tile(const TileGrid::Cursor& tile, std::byte* scratch, const Launch& launch) const {
    const int64_t first_channel = tile.along(1).first * problem_.out_channels + tile.along(kChannels).first;
    const int64_t channels = tile.along(kChannels).count;
    const int64_t length = tile.along(kPositions).count * bytes_;
    const int64_t terms = problem_.in_channels;
    const int64_t out_pitch = problem_.results[0].strides.channel;
    const std::byte* const x = launch.input(0) + tile.origin()[kIn];
    std::byte* const out = launch.output(0) + tile.origin()[kOut];

    PrefetchList none = PrefetchList::empty();
    KSegment run{};
    MicroGemm gemm{.prefetches = &none,
                   .rows = rows_.data(),
                   .segments = &run,
                   .segment_count = 1,
                   .c_prefetch = kRows * out_pitch};
    // A last panel that steps back would add the later chunks twice to the sums that it shares, so it comes alone,
    // afresh.
    const int64_t joint = terms > chunk_of(problem_) ? round_down(length, panel_bytes_) : length;
    const auto multiply = [&](int64_t start, int64_t bytes) {
      for (int64_t first = 0; first < terms; first += run.count) {
        run = {first * bytes_, 0, std::min(chunk_of(problem_), terms - first)};
        gather_(x + start + first * problem_.x.channel, problem_.x.channel, run.count, bytes, scratch + panels_at_);
        gemm.c_init = first == 0 ? kZeroRow.data() : nullptr;
        for (int64_t row = 0; row < channels; row += gemm.m) {
          gemm.m = channels - row < 2 * kRows ? channels - row : kRows;
          gemm.a = launch.packed + (first_channel + row) * terms * bytes_;
          gemm.b = scratch + panels_at_;
          for (int64_t next = 0; next < bytes; next += panel_bytes_) {
            gemm.c = out + row * out_pitch + start + std::min(next, bytes - panel_bytes_);
            multiply_(gemm);
            gemm.b += run.count * panel_bytes_ + kLineBytes;
          }
        }
      }
    };
    multiply(0, joint);
    if (joint < length) multiply(length - panel_bytes_, panel_bytes_);
    if (finish_ == nullptr) return;
    FinishedRows rows{out, out_pitch, out, out_pitch, channels, length / bytes_, false, 0, 1};
    rows.slope = problem_.activation.slope;
    if (const auto& bias = problem_.bias) {
      mover_.move(BoxAxes().add(channels, bytes_, bias->step()),
                  launch.input(launch.inputs.size() - 1) + first_channel * bias->step(), scratch + bias_at_);
      rows.bias = scratch + bias_at_;
    }
    finish_(rows);
  }

  ConvProblem problem_;
  int64_t bytes_;
  int64_t panel_bytes_;
  TileGrid grid_;
  BoxMover mover_;
  decltype(MicroKernels::pack_overlapping) gather_;
  MicroKernels::Gemm multiply_;
  Finisher finish_ = nullptr;
  std::array<IndirectRow, 2 * kRows> rows_{};
  Arena arena_;
  int64_t panels_at_;
  int64_t bias_at_;
  int workers_ = 1;
};

}  // namespace

Verdict consider_pointwise(const ConvProblem& problem, const Target& target) {
  for (const WindowAxis& axis : problem.axes) {
    if (axis.kernel != 1 || axis.windows != axis.length || axis.before != 0 ||
        (axis.length > 1 && axis.stride != 1))
      return Verdict::cannot("the filter has several taps, a stride or padding");
  }
  if (problem.dtype != problem.sums() || problem.results[0].format.dtype != problem.dtype || problem.hf32 ||
      (problem.bias && problem.bias->dtype() != problem.dtype))
    return Verdict::cannot("the numbers need converting");
  if (!has_dense_planes(problem, problem.x) || !has_dense_planes(problem, problem.results[0].strides))
    return Verdict::cannot("a plane is not one run");
  const int64_t bytes = positions_of(problem) * size_of(problem.dtype);
  if (bytes < panel_bytes(target)) return Verdict::cannot("a plane does not fill a panel");
  if (problem.in_channels < 1 || problem.in_channels > kMostChannels)
    return Verdict::cannot("there are no channels, or very many");
  if (bytes / 4 < round_up(bytes, panel_bytes(target)) / 5)
    return Verdict::passes("the last panel is nearly empty");
  if (problem.out_channels < 3)
    return Verdict::passes("the output channels are fewer than the micro-kernel's rows");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_pointwise(const ConvProblem& problem, const Target& target) {
  return std::make_unique<Pointwise>(problem, target);
}

}  // namespace tilewright::cpu
