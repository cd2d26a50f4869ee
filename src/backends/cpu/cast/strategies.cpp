#include "backends/cpu/strategies.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/cast/kernels.h"
#include "backends/cpu/copy/copy_kernel.h"
#include "backends/cpu/copy/programs.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/streaming.h"
#include "core/number_formats.h"
#include "ops/cast.h"

namespace tilewright::cpu {
namespace {

// Elements that pass through all the steps together. Few enough that reading, converting and writing overlap in the
// CPU's queues, and that what lies between the steps fits the stack.
constexpr int64_t kBatch = 256;
constexpr int64_t kWidestElement = 16;

Verdict consider_same_type(const CastProblem& problem, const Target& /*target*/) {
  return problem.from == problem.to ? Verdict::takes() : Verdict::cannot("the types differ");
}

std::unique_ptr<Kernel> build_same_type(const CastProblem& problem, const Target& target) {
  return build_copy(make_copy_problem(size_of(problem.from), problem.axes), target);
}

Verdict consider_convert(const CastProblem& problem, const Target& /*target*/) {
  return problem.from != problem.to ? Verdict::takes() : Verdict::cannot("the types are the same");
}

/// Converts tile by tile. An operand whose part of a tile is not one dense run goes through a buffer.
class Convert final : public Kernel {
 public:
  Convert(const CastProblem& problem, const Target& target)
      : element_bytes_{size_of(problem.to), size_of(problem.from)},
        conversion_(kernels_for<CastKernels>(target).find(problem.from, problem.to)),
        stream_run_(kernels_for<CopyKernels>(target).stream_run),
        grid_(problem.axes, choose_tile(problem, target), {}),
        workers_(plan_workers(target, grid_.tiles(), volume(problem.axes) * bytes_per_cell())),
        stream_(should_stream(target, volume(problem.axes) * bytes_per_cell())) {
    for (std::size_t index = 0; index < grid_.shapes(); ++index) {
      const Axes tile = grid_.shape(index);
      Shape& shape = shapes_.emplace_back(Shape{volume(tile)});
      for (const std::size_t operand : {kOut, kIn}) {
        if (even_stride(tile, operand) == element_bytes_[operand] || shape.cells == 1) continue;
        shape.stages[operand].emplace(tile, operand, element_bytes_[operand], target);
        buffer_bytes_[operand] =
            std::max(buffer_bytes_[operand], round_up(shape.cells * element_bytes_[operand], kWorkspaceAlignment));
      }
    }
    // Its tables are built now, not in a run.
    for (const DType dtype : {problem.from, problem.to}) {
      if (is_narrow_float(dtype) && size_of(dtype) == 1) float8_tables(dtype);
    }
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      std::byte* const out_buffer = launch.workspace + worker * (buffer_bytes_[kOut] + buffer_bytes_[kIn]);
      std::byte* const in_buffer = out_buffer + buffer_bytes_[kOut];
      TileGrid::Cursor cursor(grid_, begin);
      for (int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
        const auto& [cells, stages] = shapes_[cursor.shape()];
        const auto& [scatter, gather] = stages;
        const std::byte* const in = launch.input(0) + cursor.origin()[kIn];
        std::byte* const out = launch.output(0) + cursor.origin()[kOut];
        if (gather) gather->move(in, in_buffer);
        convert(gather ? in_buffer : in, scatter ? out_buffer : out, cells, stream_ && !scatter);
        if (scatter) scatter->move(out_buffer, out);
      }
      if (stream_) finish_streaming();
    });
  }

  int64_t workspace_bytes() const override { return workers_ * (buffer_bytes_[kOut] + buffer_bytes_[kIn]); }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"steps", {static_cast<int64_t>(conversion_.count)}},
            {"tile", grid_.tile()},
            {"last tile", grid_.tail()},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}},
            {"buffer bytes", {buffer_bytes_[kIn], buffer_bytes_[kOut]}},
            {"streaming stores", {stream_ ? 1 : 0}}};
  }

 private:
  struct Shape {
    int64_t cells;
    std::array<std::optional<TileStage>, 2> stages{};
  };

  int64_t bytes_per_cell() const { return element_bytes_[kOut] + element_bytes_[kIn]; }

  Lengths choose_tile(const CastProblem& problem, const Target& target) const {
    const int64_t cells = target.l1_bytes / bytes_per_cell();
    // Rows that are dense and long enough to pay for a tile of their own need no buffer.
    const Axis& last = problem.axes.back();
    const bool rows = last.length >= kBatch && last.stride == Offsets{element_bytes_[kOut], element_bytes_[kIn]};
    if (rows) return innermost_tile(problem.axes, std::min(round_up(cells, kBatch), last.length));
    return grow_tile(problem.axes, Lengths(problem.axes.size(), 1), cells);
  }

  void convert(const std::byte* in, std::byte* out, int64_t count, bool stream) const {
    if (conversion_.count == 1 && !stream) return conversion_.steps[0](in, out, count);
    alignas(kLineBytes) std::array<std::array<std::byte, kBatch * kWidestElement>, 2> between;
    const int64_t out_bytes = element_bytes_[kOut];
    // Batches that start on a line stream all of theirs.
    const int64_t head = bytes_to_line_start(out) / out_bytes;
    for (int64_t done = 0, batch = 0; done < count; done += batch) {
      batch = std::min(stream && done < head ? head : kBatch, count - done);
      const std::byte* from = in + done * element_bytes_[kIn];
      for (std::size_t step = 0; step < conversion_.count; ++step) {
        std::byte* const to =
            step + 1 < conversion_.count || stream ? between[step % 2].data() : out + done * out_bytes;
        conversion_.steps[step](from, to, batch);
        from = to;
      }
      if (stream) stream_run_(from, out + done * out_bytes, batch * out_bytes, {});
    }
  }

  std::array<int64_t, 2> element_bytes_;
  Conversion conversion_;
  decltype(CopyKernels::stream_run) stream_run_;
  TileGrid grid_;
  int workers_;
  bool stream_;
  std::array<int64_t, 2> buffer_bytes_{};
  std::vector<Shape> shapes_;
};

constexpr auto kStrategies = std::to_array<Strategy<CastProblem>>({
    {"same_type", consider_same_type, build_same_type},
    {"convert", consider_convert, build_as<Convert, CastProblem>},
});

}  // namespace

template <>
Strategies<CastProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
