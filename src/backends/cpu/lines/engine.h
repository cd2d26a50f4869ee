// The engine under every operator that reduces along lines of a tensor, or maps them with factors per line. An
// operator says what happens to a batch of lines; the engine cuts tiles, gathers strided ones, deals them to
// threads and merges their totals. It merges in the tiles' order, so the bits do not depend on the threads.
#pragma once

#include <algorithm>
#include <optional>

#include "backends/cpu/copy/copy_kernel.h"
#include "backends/cpu/lines/list_kernels.h"
#include "backends/cpu/lines/tiling.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/streaming.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {

class TileEpilogue;

class LineEngine {
 public:
  using Tensors = std::array<const std::byte*, kMaxOperands>;

  /// Consecutive lines.
  class Batch {
   public:
    int64_t index() const { return index_; }
    Range lines() const { return lines_; }
    /// LineJob::arrays of them, for the operator's own use.
    Arrays arrays() const { return {memory_, engine_.array_pitch_}; }

    /// Factors and totals are indexed from the batch's first line. If `joined` lines count as one, which
    /// can_join() must allow, they are indexed by those.
    void reduce(const Reducer& reducer, const Factors& factors, Arrays totals, int64_t joined = 1) const;
    /// If the tiling is fused, so is the mapper.
    void map(Mapper mapper, const Factors& factors) const;
    /// The mapper writes the type of the sums, a piece of a tile at a time, and the epilogue makes the output of
    /// each piece. Its rows are the tile's runs. A fused mapper needs an output of that same type.
    void map(Mapper mapper, const Factors& factors, const TileEpilogue& epilogue) const;

   private:
    friend LineEngine;
    Batch(const LineEngine& engine, const Launch& launch, const Tensors& tensors, int64_t index, Range parts,
          int worker);

    template <class Visit>
    void for_each_tile(Range tiles, const Factors& factors, bool maps, int64_t joined, Visit visit) const;
    void merge(const Reducer& reducer, int64_t tile, Arrays partial, Arrays totals, int64_t joined) const;

    const LineEngine& engine_;
    const Launch& launch_;
    const Tensors& tensors_;
    int64_t index_;
    int worker_;
    Range tiles_;
    Range lines_;
    std::byte* memory_;
  };

  LineEngine(const LineJob& job, const LineTiling& tiling, const Target& target);

  int64_t batches() const { return batches_; }
  int64_t first_line(int64_t batch) const {
    return batch < batches_ ? lines_.first(batch * batch_panels_) : all_lines_;
  }
  int64_t most_batch_lines() const { return batch_lines_; }
  /// Whether a tile always holds whole units, each of them one run of memory.
  bool can_join() const { return can_join_; }

  /// The fewest cells of a line that any tile has.
  int64_t shortest_step() const;

  /// Calls body(batch) for each, on any thread; but one thread takes each `together` of them, in their order. The
  /// engine's memory is at the start of the launch's workspace.
  ///
  /// If a job has no totals, threads that share a batch never meet: each calls the body, which then maps only that
  /// thread's tiles. Working out the factors again costs less than fetching them from another core.
  template <class Body>
  void run(const Launch& launch, const Tensors& tensors, Range batches, const Body& body,
           int64_t together = 1) const {
    const auto work = [&](int worker, int64_t begin, int64_t end) {
      end = std::min(end * together, batches.count * parts_);
      for (int64_t task = begin * together; task < end;) {
        const int64_t batch = parts_ > 1 ? task / parts_ : task;
        const Range parts{task - batch * parts_, std::min((batch + 1) * parts_, end) - task};
        body(Batch(*this, launch, tensors, batches.first + batch, parts, worker));
        task += parts.count;
      }
      if (stream_) finish_streaming();
    };
    parallel_for(launch, split_ ? 1 : workers_, ceil_div(batches.count * parts_, together), work);
  }

  int64_t workspace_bytes() const { return workers_ * buffers_bytes_ + (split_ ? 1 : workers_) * batch_bytes_; }
  int threads() const { return workers_; }
  Tiling tiling() const;

 private:
  /// How a run of numbers is cut: into spans, and each span into tiles of which the last may be short.
  struct Cuts {
    Cuts(const Axes& axes, int64_t most);
    int64_t first(int64_t tile) const {
      return tile < per_span ? tile * length : tile / per_span * span + tile % per_span * length;
    }

    Lengths lengths;
    int64_t length = 1;
    int64_t span = 1;
    int64_t per_span = 1;
    int64_t tiles = 1;
  };

  struct Shape {
    LineTile tile;  ///< Without its pointers and its place.
    std::array<std::optional<TileStage>, kMaxOperands> stages;
  };

  Shape prepare_shape(const LineJob& job, LinesAs as, Axes axes, const Target& target) const;
  void reduce_tile(const Reducer& reducer, const LineTile& tile, Arrays totals) const;
  void map_streaming(Mapper mapper, LineTile tile) const;
  void map_and_finish(Mapper mapper, const LineTile& tile, const TileEpilogue& epilogue,
                      const Launch& launch) const;
  /// Some of a tile's runs, and some of the elements of each.
  LineTile part_of(const LineTile& tile, Range runs, Range elements) const;

  const ListKernels& lists_;
  LinesAs as_;
  Offsets element_bytes_;
  DType sums_;
  int64_t sum_bytes_;
  std::size_t first_operand_;
  std::size_t end_operand_;
  bool split_;
  bool folded_;
  std::size_t arrays_;
  Fusion fusion_;
  Cuts lines_;  ///< Into panels.
  Cuts cells_;  ///< Into steps. A tile is one step of one panel.
  TileGrid grid_;
  std::vector<Shape> shapes_;
  int64_t all_lines_;
  int64_t batches_ = 1;
  int64_t batch_panels_ = 1;
  int64_t batch_lines_ = 1;
  int64_t parts_ = 1;  ///< Of a batch, for threads that share it without meeting.
  bool can_join_ = false;
  bool stream_ = false;

  int workers_ = 1;

  // Each worker's buffers come first in the workspace, and then each batch's memory.
  Offsets buffer_at_{};
  int64_t scratch_at_ = 0;
  int64_t kept_at_ = 0;
  int64_t buffers_bytes_ = 0;
  int64_t array_pitch_ = 0;
  int64_t partial_pitch_ = 0;
  int64_t partial_bytes_ = 0;  ///< One tile's totals.
  int64_t partials_ = 1;       ///< Tiles whose totals wait to be merged.
  int64_t errors_at_ = 0;
  int64_t batch_bytes_ = 0;
};

/// A kernel that is one engine.
class LineKernel : public Kernel {
 public:
  int64_t workspace_bytes() const override { return engine_.workspace_bytes(); }
  int threads() const final { return engine_.threads(); }
  Tiling tiling() const final { return engine_.tiling(); }

 protected:
  LineKernel(const LineJob& job, const LineTiling& tiling, const Target& target) : engine_(job, tiling, target) {}
  const LineEngine& engine() const { return engine_; }

 private:
  LineEngine engine_;
};

}  // namespace tilewright::cpu
