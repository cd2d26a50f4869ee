#include "backends/cpu/resample/pass_runner.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/pool/boxes.h"

namespace tilewright::cpu {

/// An axis that the kernel does not walk itself.
struct PassRunner::Loop {
  int64_t count = 1;
  int64_t in_step = 0;
  int64_t out_step = 0;
  const Taps* taps = nullptr;  ///< If the pass resamples it.
};

PassRunner::PassRunner(const Resampling& resampling, const ResampleSchedule& schedule, std::size_t index,
                       int64_t lines_per_table, const Target& target)
    : pass_(schedule.passes[index]),
      blend_(resampling.blend),
      order_(schedule.order),
      lines_per_table_(lines_per_table) {
  const bool is_first = index == 0;
  const bool is_last = index + 1 == schedule.passes.size();
  in_bytes_ = is_first ? resampling.element_bytes : resampling.buffer_element_bytes();
  out_bytes_ = is_last ? resampling.element_bytes : resampling.buffer_element_bytes();
  kernel_ = kernels_for<ResampleKernels>(target).resampler(blend_, pass_.traversal,
                                                           is_first ? resampling.dtype : resampling.buffer_dtype(),
                                                           is_last ? resampling.dtype : resampling.buffer_dtype());
}

bool PassRunner::run(const BoxView& in, int64_t cells, const PassOutput& out, const Tables& tables) const {
  // From the inside out, the axes lengthen the run or the repeated lines if they can, and are loops otherwise.
  int64_t run = 1;
  Loop repeat;
  std::array<Loop, BoxAxes{}.size()> loops;
  std::size_t first_loop = loops.size();
  bool is_inside_line = true;
  int64_t all_steps = out.strides[pass_.line];
  const BoxAxes axes = axes_of(order_);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const Loop loop{out.extent[*axis], in.strides[*axis], out.strides[*axis],
                    pass_.axes[*axis] ? reinterpret_cast<const Taps*>(tables[*axis]) : nullptr};
    is_inside_line &= *axis != pass_.line;
    if (*axis == pass_.line || (loop.count == 1 && loop.taps == nullptr)) continue;
    if (is_inside_line && loop.in_step == run * in_bytes_ && loop.out_step == run * out_bytes_) {
      run *= loop.count;
      continue;
    }
    all_steps |= loop.out_step;
    const bool has_repeat = repeat.count > 1 || repeat.taps != nullptr;
    if (!has_repeat && (loop.taps == nullptr || pass_.has_patches())) {
      repeat = loop;
    } else if (loop.taps == nullptr && repeat.taps == nullptr && loop.in_step == repeat.count * repeat.in_step &&
               loop.out_step == repeat.count * repeat.out_step) {
      repeat.count *= loop.count;
    } else {
      loops[--first_loop] = loop;
    }
  }

  const bool has_runs = pass_.traversal == Traversal::runs;
  ResampledLines lines{
      .in = in.corner,
      .in_end = in.readable.data() + in.readable.size(),
      .out = out.corner,
      .count = repeat.count,
      .in_step = repeat.in_step,
      .out_step = repeat.out_step,
      .line_taps = repeat.taps,
      .table = tables[pass_.line],
      .results = out.extent[pass_.line],
      .run = blend_ == Blend::nearest ? run * in_bytes_ : run,
      .cell_step = has_runs ? in.strides[pass_.line] : run * in_bytes_,
      .result_step = has_runs ? out.strides[pass_.line] : run * out_bytes_,
      .rows = nullptr,
      .last_results = out.extent[pass_.line],
      .streams =
          out.may_stream && (bytes_to_line_start(out.corner) | all_steps | run * out_bytes_) % kLineBytes == 0};
  if (lines_per_table_ > 1 && lines.in_step == cells * lines.cell_step &&
      lines.out_step == lines.results * lines.result_step) {
    lines.last_results *= (lines.count - 1) % lines_per_table_ + 1;
    lines.results *= lines_per_table_;
    lines.count = ceil_div(lines.count, lines_per_table_);
    lines.in_step *= lines_per_table_;
    lines.out_step *= lines_per_table_;
  }
  SourceRows rows;
  rows.offsets[0] = 0;
  return run_loops(std::span(loops).subspan(first_loop), lines, rows);
}

bool PassRunner::run_loops(std::span<const Loop> loops, ResampledLines& lines, const SourceRows& rows) const {
  if (loops.empty()) {
    lines.rows = &rows;
    return kernel_(lines);
  }
  const Loop& loop = loops.front();
  const std::byte* const in = lines.in;
  std::byte* const out = lines.out;
  bool may_overflow = false;
  for (int64_t index = 0; index < loop.count; ++index) {
    lines.in = loop.taps == nullptr ? in + index * loop.in_step : in;
    lines.out = out + index * loop.out_step;
    may_overflow |= loop.taps == nullptr
                        ? run_loops(loops.subspan(1), lines, rows)
                        : run_loops(loops.subspan(1), lines, rows_of(rows, loop.taps[index], loop.in_step));
  }
  return may_overflow;
}

/// Each of the outer rows, at each of the taps.
SourceRows PassRunner::rows_of(const SourceRows& outer, const Taps& taps, int64_t cell_step) const {
  SourceRows rows;
  rows.count = 0;
  rows.factor = outer.factor * taps.weight;
  rows.weights = {taps.weight, outer.weights[0]};
  for (int64_t row = 0; row < outer.count; ++row) {
    for (int64_t tap = 0; tap < (blend_ == Blend::linear ? 2 : taps.count); ++tap, ++rows.count) {
      rows.offsets[rows.count] = outer.offsets[row] + (taps.first + std::min(tap, taps.count - 1)) * cell_step;
    }
  }
  return rows;
}

}  // namespace tilewright::cpu
