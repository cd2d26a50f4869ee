#include "backends/cpu/resample/resampler.h"

#include <cstring>
#include <optional>

#include "backends/cpu/arena.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/pool/boxes.h"
#include "backends/cpu/resample/pass_runner.h"

namespace tilewright::cpu {
namespace {

int64_t tensor_bytes(const Resampling& resampling, int64_t AxisMap::* field) {
  const PoolIndex lengths = resampling.each(field);
  return lengths[kImage] * cells_in(lengths) * resampling.element_bytes;
}

/// For bfloat16, float32 and float64.
bool is_finite(const std::byte* element, int64_t bytes) {
  // The top 16 bits hold the whole exponent, and come last in memory.
  std::uint16_t top = 0;
  std::memcpy(&top, element + bytes - sizeof top, sizeof top);
  const std::uint16_t exponent = bytes == 8 ? 0x7FF0 : 0x7F80;
  return (top & exponent) != exponent;
}

/// Takes averages one at a time, straight from the tensor.
class BoxAverager {
 public:
  BoxAverager(const Resampling& resampling, const Target& target)
      : resampling_(resampling), average_(kernels_for<ResampleKernels>(target).box_averager(resampling.dtype)) {}

  /// Takes the result that lies at `place` from the corner of the box.
  void average(const std::byte* x, const Box& results, const PoolIndex& place, std::byte* y) const {
    Box cells{};
    double factor = 1;
    for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
      const AxisMap& map = resampling_.axes[axis];
      const int64_t result = results[axis].first + place[axis];
      const Taps taps = map.is_resampled() ? map.taps_of(result) : Taps{result, 1, 1};
      cells[axis] = {taps.first, taps.count};
      factor *= taps.weight;
    }
    average_({x + offset_of(cells, resampling_.x), resampling_.x}, extent_of(cells), factor, y);
  }

  /// Takes again those of a tile's results that are not finite.
  void repair(const std::byte* x, const Box& results, const PassOutput& out, Order order) const {
    const PoolAxis inner = axes_of(order).back();
    for_each_run(out.extent, order, 1, [&](PoolIndex place, int64_t count) {
      for (std::byte* const run = out.corner + dot(place, out.strides); place[inner] < count; ++place[inner]) {
        std::byte* const y = run + place[inner] * out.strides[inner];
        if (!is_finite(y, resampling_.element_bytes)) average(x, results, place, y);
      }
    });
  }

 private:
  Resampling resampling_;
  ResampleKernels::AverageBox average_;
};

class BoxAverages final : public Kernel {
 public:
  BoxAverages(const Resampling& resampling, const Target& target)
      : averager_(resampling, target),
        strides_(resampling.y),
        grid_(resampling.each(&AxisMap::size), {1, 1, 1, 1, 1}, order_of(resampling.x)),
        workers_(plan_workers(target, grid_.boxes(), tensor_bytes(resampling, &AxisMap::length))) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.boxes(), [&](int /*worker*/, int64_t begin, int64_t end) {
      grid_.for_each(begin, end, [&](const Box& result) {
        averager_.average(launch.input(0), result, {}, launch.output(0) + offset_of(result, strides_));
      });
    });
  }

  int threads() const override { return workers_; }
  Tiling tiling() const override { return {{"windows", {grid_.boxes()}}, {"threads", {workers_}}}; }

 private:
  BoxAverager averager_;
  PoolIndex strides_;
  BoxGrid grid_;
  int workers_;
};

/// Takes each tile through the passes, with buffers between them that stay in cache.
class Resampler final : public Kernel {
 public:
  Resampler(const Resampling& resampling, const ResampleSchedule& schedule, const Target& target)
      : copy_kernels_(kernels_for<CopyKernels>(target)),
        schedule_(schedule),
        element_bytes_(resampling.element_bytes),
        buffer_element_bytes_(resampling.buffer_element_bytes()),
        stream_(should_stream(
            target, tensor_bytes(resampling, &AxisMap::length) + tensor_bytes(resampling, &AxisMap::size))),
        grid_(resampling.each(&AxisMap::size), schedule.tile, schedule.order),
        reader_({resampling.each(&AxisMap::length), resampling.x, element_bytes_, schedule.cells, schedule.order},
                schedule.gathers, target),
        y_strides_(resampling.y) {
    Arena arena;
    gathered_ = arena.add(reader_.buffer_bytes());
    PoolIndex extent = schedule.cells;
    for (const ResamplePass& pass : schedule.passes) {
      for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
        if (!pass.axes[axis]) continue;
        extent[axis] = schedule.tile[axis];
        table_scratch_[axis] =
            arena.add(tables_[axis].emplace(resampling, axis, pass, schedule, target).scratch_bytes());
      }
      const std::size_t index = passes_.size();
      passes_.emplace_back(resampling, schedule, index, tables_[pass.line]->lines_per_table(), target);
      const bool is_last = index + 1 == schedule.passes.size();
      if (!is_last || schedule.buffers_result)
        buffers_[index] = arena.add(memory_product(cells_in(extent), buffer_element_bytes_));
    }
    if (schedule.buffers_result) {
      writer_.emplace(
          BoxedTensor{resampling.each(&AxisMap::size), resampling.y, element_bytes_, schedule.tile, schedule.order},
          stream_, target);
    }
    // No window has enough float16 cells to overflow a float32.
    if (resampling.blend == Blend::average && resampling.dtype != DType::f16) repairer_.emplace(resampling, target);
    worker_bytes_ = arena.bytes();
    constexpr double kBytesPerCycle = 16;
    workers_ = plan_workers(
        target, grid_.boxes(),
        static_cast<int64_t>(std::min(schedule.cycles * kBytesPerCycle, static_cast<double>(kMaxBytes))));
    // The prefetchers run on past a worker's buffers, and would take the next worker's lines from its cache. On Zen
    // 5, that cost short calls a sixth of their time.
    constexpr int64_t kGapBytes = 4096;
    if (workers_ > 1 && worker_bytes_ > 0) worker_bytes_ += kGapBytes;
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      BufferedWriter streamer(copy_kernels_, stream_);
      PoolIndex tables_in_scratch{-1, -1, -1, -1, -1};
      grid_.for_each(begin, end, [&](const Box& results) {
        run_tile(launch, results, launch.workspace + worker * worker_bytes_, tables_in_scratch, streamer);
      });
    });
  }

  int64_t workspace_bytes() const override { return workers_ * worker_bytes_; }

  int64_t table_bytes() const override {
    int64_t bytes = 0;
    for (const std::optional<AxisTables>& tables : tables_) bytes += tables ? tables->table_bytes() : 0;
    return bytes;
  }

  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {figure("results per tile", schedule_.tile),
            {"tiles", {grid_.boxes()}},
            {"threads", {workers_}},
            {"passes", {std::ssize(passes_)}},
            {"streaming stores", {stream_ ? 1 : 0}}};
  }

 private:
  void run_tile(const Launch& launch, const Box& results, std::byte* scratch, PoolIndex& tables_in_scratch,
                BufferedWriter& streamer) const {
    Box cells = results;
    PassRunner::Tables tables{};
    for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
      if (!tables_[axis]) continue;
      cells[axis] = tables_[axis]->cells_of(results[axis]);
      tables[axis] =
          tables_[axis]->table_for(results[axis], scratch + table_scratch_[axis], tables_in_scratch[axis]);
    }
    BoxView in = reader_.read(launch.input(0), cells, scratch + gathered_);
    PassOutput out{nullptr, {}, extent_of(cells), false};
    bool may_overflow = false;
    for (std::size_t index = 0; index < passes_.size(); ++index) {
      const ResamplePass& pass = passes_[index].pass();
      for (const PoolAxis axis : {kDepth, kHeight, kWidth}) {
        if (pass.axes[axis]) out.extent[axis] = results[axis].count;
      }
      const bool is_last = index + 1 == passes_.size();
      if (is_last && !writer_) {
        out = {launch.output(0) + offset_of(results, y_strides_), y_strides_, out.extent, stream_};
      } else {
        out.corner = scratch + buffers_[index];
        out.strides = dense_strides(out.extent, schedule_.order, is_last ? element_bytes_ : buffer_element_bytes_);
      }
      // A tile whose windows all miss the input has nothing to resample until its last pass.
      if (cells_in(out.extent) > 0) may_overflow = passes_[index].run(in, cells[pass.line].count, out, tables);
      in = {out.corner, out.strides, {scratch, scratch + worker_bytes_}};
    }
    if (may_overflow && repairer_) repairer_->repair(launch.input(0), results, out, schedule_.order);
    if (writer_) writer_->copy(launch.output(0), results, out.corner, streamer);
  }

  const CopyKernels& copy_kernels_;
  ResampleSchedule schedule_;
  int64_t element_bytes_;
  int64_t buffer_element_bytes_;
  bool stream_;
  BoxGrid grid_;
  BoxReader reader_;
  std::optional<BoxWriter> writer_;
  PoolIndex y_strides_;
  std::array<std::optional<AxisTables>, kPoolAxes> tables_;
  std::vector<PassRunner> passes_;
  std::optional<BoxAverager> repairer_;  ///< Takes again the averages whose sums may have overflowed.
  // Offsets in a worker's scratch memory.
  int64_t gathered_;
  PoolIndex table_scratch_{};
  std::array<int64_t, 3> buffers_{};  ///< For each pass's results.
  int64_t worker_bytes_;
  int workers_;
};

bool fits(const Resampling& resampling, const ResampleSchedule& schedule, const Target& target) {
  return resampling.blend != Blend::average || schedule.buffer_bytes <= target.l2_bytes;
}

}  // namespace

Verdict consider_passes(const Resampling& resampling, PassOrder order, const Target& target) {
  const Resampling merged = with_images_merged(resampling);
  const ResampleSchedule schedule = schedule_resampling(merged, order, target);
  if (!fits(merged, schedule, target)) return Verdict::cannot("one window's buffers would overflow the cache");
  if (order == PassOrder::inner_first) return Verdict::takes();
  const ResampleSchedule other = schedule_resampling(merged, PassOrder::inner_first, target);
  return fits(merged, other, target) && other.cycles < schedule.cycles
             ? Verdict::passes("it is less work to resample the inner axes first")
             : Verdict::takes();
}

std::unique_ptr<Kernel> build_passes(const Resampling& resampling, PassOrder order, const Target& target) {
  const Resampling merged = with_images_merged(resampling);
  return std::make_unique<Resampler>(merged, schedule_resampling(merged, order, target), target);
}

std::unique_ptr<Kernel> build_box_averages(const Resampling& resampling, const Target& target) {
  return std::make_unique<BoxAverages>(resampling, target);
}

}  // namespace tilewright::cpu
