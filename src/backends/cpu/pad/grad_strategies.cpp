#include <algorithm>
#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/pad/patterns.h"
#include "backends/cpu/strategies.h"
#include "ops/pad_maps.h"

namespace tilewright::cpu {
namespace {

// A pattern adds plainly, first within a block and then over the blocks. Each addition may lose half an ulp, so
// twice this many keep the promised accuracy.
constexpr int64_t kMostPlainTerms = 32;

/// Each cell of the output gathers the positions that read it, so no two threads meet. The walk goes down the axes
/// stretch by stretch, to the last or to a block.
class PadGrad final : public Kernel {
 public:
  PadGrad(PadLayout layout, DType dtype, const Target& target, std::optional<PadBlock> block)
      : move_cells_(kernels_for<PadKernels>(target).move_cells),
        kernels_(kernels_for<PadGradKernels>(target).fold(dtype)),
        layout_(std::move(layout)),
        element_bytes_(size_of(dtype)),
        block_(block),
        tiles_(layout_, target, block, false) {
    for (const PadAxis& axis : layout_.axes) stretches_.push_back(find_stretches(layout_.mode, axis));
    if (!block) return;
    if (has_fold_pattern(layout_, *block, 1, vector_span(dtype, target)))
      single_ = make_fold_pattern(layout_, *block, 1, dtype, target);
    if (block->group > 1) grouped_ = make_fold_pattern(layout_, *block, block->group, dtype, target);
  }

  void run(const Launch& launch) const override {
    const std::size_t cut = tiles_.cut();
    tiles_.for_each(launch, [&](const TileGrid::Cursor& tile, std::byte* out, Unwritten* streaming) {
      Walk walk;
      walk.in = launch.input(0);
      walk.streaming = streaming;
      int64_t first_read = layout_.origin[kIn];
      for (std::size_t axis = 0; axis <= cut; ++axis) {
        const int64_t cell = tile.along(axis).first;
        const PadAxis& along = layout_.axes[axis];
        walk.at[axis] = {&stretch_at(stretches_[axis], cell), cell};
        first_read += std::max<int64_t>(std::min(cell + along.before, along.padded() - 1), 0) * along.stride[kIn];
      }
      write(walk, cut, out, tile.along(cut));
      return walk.in + first_read;
    });
  }

  int threads() const override { return tiles_.workers(); }

  Tiling tiling() const override {
    Tiling figures = tiles_.tiling();
    if (const auto& pattern = grouped_ ? grouped_ : single_) {
      figures.push_back(
          {"patches and runs per pattern", {std::ssize(pattern->patches), std::ssize(pattern->runs)}});
    }
    return figures;
  }

 private:
  /// The cell that the walk has reached on each axis so far.
  struct Walk {
    struct Place {
      const Stretch* stretch;
      int64_t cell;
    };
    const std::byte* in;
    Unwritten* streaming;
    // The layout adds an axis, and so do complex numbers.
    std::array<Place, kMaxRank + 2> at;
  };

  void write(Walk& walk, std::size_t axis, std::byte* out, Range cells) const {
    const int64_t step = layout_.axes[axis].stride[kOut];
    const Stretch* stretch = &stretch_at(stretches_[axis], cells.first);
    for (int64_t cell = cells.first; cell < cells.end(); ++stretch) {
      const int64_t end = std::min(stretch->cells.end(), cells.end());
      walk.at[axis] = {stretch, cell};
      if (axis + 1 == layout_.axes.size()) {
        write_cells(walk, out + (cell - cells.first) * step, end - cell);
        cell = end;
      } else if (block_ && axis + 1 == block_->axis) {
        cell += write_blocks(walk, out + (cell - cells.first) * step, end - cell);
      }
      for (; cell < end; ++cell) {
        walk.at[axis].cell = cell;
        write(walk, axis + 1, out + (cell - cells.first) * step, {0, layout_.axes[axis + 1].length});
      }
    }
  }

  /// Calls visit(offset) for every way that the axes before `end` read the walk's cells.
  template <class Visit>
  void for_each_source(const Walk& walk, std::size_t axis, std::size_t end, int64_t offset,
                       const Visit& visit) const {
    // Most axes have one reader, which needs no recursion.
    for (; axis < end; ++axis) {
      const auto [stretch, cell] = walk.at[axis];
      const int64_t stride = layout_.axes[axis].stride[kIn];
      if (stretch->terms() != 1) {
        return stretch->for_each_reader(cell, [&](int64_t position, int64_t /*direction*/) {
          for_each_source(walk, axis + 1, end, offset + position * stride, visit);
        });
      }
      stretch->for_each_reader(cell, [&](int64_t position, int64_t /*direction*/) { offset += position * stride; });
    }
    visit(offset);
  }

  /// Returns how many of the blocks it has a pattern for.
  int64_t write_blocks(const Walk& walk, std::byte* out, int64_t count) const {
    const std::size_t axis = block_->axis - 1;
    const Offsets stride = layout_.axes[axis].stride;
    std::array<FoldSource, kMostPlainTerms> storage;
    std::size_t found = 0;
    for_each_source(walk, 0, axis, layout_.origin[kIn], [&](int64_t offset) {
      walk.at[axis].stretch->for_each_reader(walk.at[axis].cell, [&](int64_t position, int64_t direction) {
        storage[found++] = {walk.in + offset + position * stride[kIn], direction * stride[kIn]};
      });
    });
    const std::span sources(storage.data(), found);
    int64_t done = 0;
    if (const int64_t group = block_->group; grouped_ && walk.at[axis].stretch->readers[1].count == 0) {
      for (FoldSource& source : sources) source.step *= group;
      kernels_.fold_blocks(*grouped_, sources, out, group * stride[kOut], count / group, walk.streaming);
      done = round_down(count, group);
      if (done == count) return done;
      for (FoldSource& source : sources) source = {source.block + done * stride[kIn], stride[kIn]};
    }
    if (!single_) return done;
    kernels_.fold_blocks(*single_, sources, out + done * stride[kOut], stride[kOut], count - done, walk.streaming);
    return count;
  }

  /// Cells of the last axis: a copy if each has one reader, and otherwise compensated sums. Inlined, its buffers
  /// would be on the stack twice.
  [[gnu::noinline]] void write_cells(const Walk& walk, std::byte* out, int64_t count) const {
    const std::size_t last = layout_.axes.size() - 1;
    const Offsets stride = layout_.axes[last].stride;
    const int64_t cell_bytes = layout_.cell_bytes;
    const auto [stretch, cell] = walk.at[last];
    const std::span places(walk.at.data(), last + 1);
    const auto for_each_row = [&](const auto& visit) {
      // If an inner axis has no reader, the outer ones' may be too many to walk through.
      if (std::ranges::any_of(places, [](Walk::Place place) { return place.stretch->terms() == 0; })) return;
      for_each_source(walk, 0, last, layout_.origin[kIn], visit);
    };
    if (std::ranges::all_of(places, [](Walk::Place place) { return place.stretch->terms() == 1; })) {
      return for_each_row([&](int64_t row) {
        stretch->for_each_reader(cell, [&](int64_t position, int64_t direction) {
          move_cells_(walk.in + row + position * stride[kIn], direction * stride[kIn], out, stride[kOut], count,
                      cell_bytes, walk.streaming);
        });
      });
    }

    // A 16-bit element takes four times its size as a sum.
    alignas(kLineBytes) std::array<std::byte, 4 * BufferedWriter::kCapacity> sums;
    alignas(kLineBytes) std::array<std::byte, BufferedWriter::kCapacity> dense;
    const auto gathered = [&](const std::byte* from, int64_t step, int64_t cells) -> const std::byte* {
      if (step == cell_bytes || cells == 1) return from;
      move_cells_(from, step, dense.data(), cell_bytes, cells, cell_bytes, nullptr);
      return dense.data();
    };
    const int64_t elements = count * cell_bytes / element_bytes_;
    std::memset(sums.data(), 0,
                round_up(elements, FoldKernels::kSumBlock) * 2 * std::max<int64_t>(element_bytes_, 4));
    for_each_row([&](int64_t row) {
      if (elements > 1) {
        return stretch->for_each_reader(cell, [&](int64_t position, int64_t direction) {
          kernels_.add_each(gathered(walk.in + row + position * stride[kIn], direction * stride[kIn], count),
                            sums.data(), elements);
        });
      }
      // One sum, such as an edge's, takes its terms a vector at a time.
      const int64_t batch = std::ssize(dense) / cell_bytes;
      for (const auto& [first, terms, period, direction] : stretch->readers) {
        for (int64_t done = 0; done < terms; done += batch) {
          const int64_t position = first + (cell - stretch->cells.first) * direction + done * period;
          const int64_t some = std::min(batch, terms - done);
          kernels_.add_all(
              gathered(walk.in + row + position * stride[kIn], some > 1 ? period * stride[kIn] : 0, some),
              sums.data(), some);
        }
      }
    });
    if (stride[kOut] == cell_bytes) return kernels_.finish(sums.data(), out, elements);
    kernels_.finish(sums.data(), dense.data(), elements);
    move_cells_(dense.data(), cell_bytes, out, stride[kOut], count, cell_bytes, nullptr);
  }

  decltype(PadKernels::move_cells) move_cells_;
  FoldKernels kernels_;
  PadLayout layout_;
  int64_t element_bytes_;
  std::optional<PadBlock> block_;
  PadTiles tiles_;
  std::vector<std::vector<Stretch>> stretches_;  ///< Per axis.
  std::optional<FoldPattern> single_;
  std::optional<FoldPattern> grouped_;
};

// crop: with nothing to add up, the gradient is padding the other way round.

Verdict consider_crop(const PadGradProblem& problem, const Target& /*target*/) {
  const auto extends = [](const PadAxis& axis) { return axis.before > 0 || axis.after > 0; };
  return problem.mode == PadMode::constant || std::ranges::none_of(problem.axes, extends)
             ? Verdict::takes()
             : Verdict::cannot("some cells are read more than once");
}

std::unique_ptr<Kernel> build_crop(const PadGradProblem& problem, const Target& target) {
  PadShape shape{PadMode::constant, problem.axes, problem.origin};
  for (PadAxis& axis : shape.axes) axis = {axis.padded(), -axis.before, -axis.after, axis.stride};
  const PadProblem crop = make_pad_problem(std::move(shape), size_of(problem.dtype), {});
  return preferred(strategies<PadProblem>(), crop, target).build(crop, target);
}

PadLayout layout_of(const PadGradProblem& problem, const Target& target) {
  return {problem, size_of(problem.dtype), kIn, target};
}

bool has_few_terms(PadMode mode, std::span<const PadAxis> axes) {
  int64_t terms = 1;
  for (const PadAxis& axis : axes) {
    const int64_t most = std::ranges::max(find_stretches(mode, axis), {}, &Stretch::terms).terms();
    terms *= std::clamp<int64_t>(most, 1, kMostPlainTerms + 1);
    if (terms > kMostPlainTerms) return false;
  }
  return true;
}

/// The usual block, or a smaller one if that sums too many terms.
std::optional<PadBlock> find_fold_block(const PadLayout& layout) {
  std::optional<PadBlock> block = layout.find_block();
  const std::span axes(layout.axes);
  while (block && !has_few_terms(layout.mode, axes.subspan(block->axis))) {
    if (block->axis + 1 == axes.size()) return std::nullopt;
    block = {block->axis + 1, 1};
  }
  return block && has_few_terms(layout.mode, axes.first(block->axis)) ? block : std::nullopt;
}

Verdict consider_patterns(const PadGradProblem& problem, const Target& target) {
  const PadLayout layout = layout_of(problem, target);
  const std::optional<PadBlock> block = find_fold_block(layout);
  if (!block) return Verdict::cannot("the output's rows are long or not dense, or a cell sums many terms");
  if (!has_fold_pattern(layout, *block, block->group, vector_span(problem.dtype, target)))
    return Verdict::cannot("the rows do not fill a vector");
  return Verdict::takes();
}

std::unique_ptr<Kernel> build_patterns(const PadGradProblem& problem, const Target& target) {
  const PadLayout layout = layout_of(problem, target);
  return std::make_unique<PadGrad>(layout, problem.dtype, target, find_fold_block(layout));
}

std::unique_ptr<Kernel> build_runs(const PadGradProblem& problem, const Target& target) {
  return std::make_unique<PadGrad>(layout_of(problem, target), problem.dtype, target, std::nullopt);
}

constexpr auto kStrategies = std::to_array<Strategy<PadGradProblem>>({
    {"crop", consider_crop, build_crop},
    {"patterns", consider_patterns, build_patterns},
    {"runs", takes_anything<PadGradProblem>, build_runs},
});

}  // namespace

template <>
Strategies<PadGradProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
