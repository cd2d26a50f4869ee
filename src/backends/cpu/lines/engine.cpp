#include "backends/cpu/lines/engine.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/expr/epilogue.h"
#include "backends/cpu/lines/folding.h"
#include "backends/cpu/lines/lists.h"

namespace tilewright::cpu {
namespace {

template <class List>
List concatenated(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// How far ahead to prefetch in runs that are `pitch` apart.
int64_t prefetch_distance(LinesAs as, int64_t run_bytes, int64_t pitch) {
  // What memory delivers to one core in the time that it takes to answer. Columns have four streams to share it.
  const int64_t latency_bytes = as == LinesAs::rows ? 2048 : 1024;
  return run_bytes >= 8 * latency_bytes || pitch == run_bytes ? latency_bytes
                                                              : pitch * ceil_div(latency_bytes, run_bytes);
}

}  // namespace

LineEngine::Cuts::Cuts(const Axes& axes, int64_t most) : lengths(innermost_tile(axes, most)) {
  for (std::size_t axis = axes.size(); axis-- > 0 && per_span == 1;) {
    length *= lengths[axis];
    span *= axes[axis].length;
    per_span = ceil_div(axes[axis].length, lengths[axis]);
  }
  tiles = volume(axes) / span * per_span;
}

LineEngine::LineEngine(const LineJob& job, const LineTiling& tiling, const Target& target)
    : lists_(kernels_for<ListKernels>(target)),
      as_(tiling.as),
      element_bytes_{job.element_bytes(kOut), job.element_bytes(kIn), job.element_bytes(kIn2)},
      sums_(sum_dtype(job.dtype)),
      sum_bytes_(size_of(sums_)),
      first_operand_(job.first_operand()),
      end_operand_(job.end_operand()),
      split_(tiling.split && job.totals > 0),
      folded_(tiling.folded),
      arrays_(job.arrays),
      fusion_(tiling.fusion),
      lines_(job.kept, tiling.lines),
      cells_(job.along, tiling.step),
      grid_(concatenated(job.kept, job.along), concatenated(lines_.lengths, cells_.lengths), {}),
      all_lines_(volume(job.kept)) {
  const int64_t unit_lines = std::max(job.unit, lines_.length);
  const int64_t units = std::clamp<int64_t>(tiling.batch_lines / unit_lines, 1, lines_.tiles);
  batch_panels_ = units * (job.unit > lines_.length ? job.unit / lines_.span * lines_.per_span : 1);
  batches_ = ceil_div(lines_.tiles, batch_panels_);
  batch_lines_ = std::min(units * unit_lines, volume(job.kept));

  const int64_t cells = volume(job.kept) * volume(job.along);
  stream_ = job.writes && should_stream(target, cells * job.cell_bytes());
  const int64_t batch_tiles = std::min(batch_panels_ * cells_.tiles, grid_.tiles());
  const int64_t cost = std::min(cells, kMaxBytes / job.cost) * job.cost;
  if (tiling.split && !split_) parts_ = std::min<int64_t>(batch_tiles, 2 * target.cores);
  // Threads that split a batch meet several times, and hand each other its totals.
  workers_ = split_ ? plan_workers(target, batch_tiles, cost / 4) : plan_workers(target, batches() * parts_, cost);

  can_join_ = tiling.as == LinesAs::rows && cells_.tiles == 1 && lines_.length >= job.unit;
  for (std::size_t index = 0; index < grid_.shapes(); ++index) {
    const Shape& shape = shapes_.emplace_back(prepare_shape(job, tiling.as, grid_.shape(index), target));
    for (std::size_t operand = kIn; operand < end_operand_; ++operand) {
      can_join_ &= job.unit == 1 || shape.tile.pitch[operand] == shape.tile.length * job.element_bytes();
    }
  }
  array_pitch_ = array_pitch(sums_, batch_lines_);
  partial_pitch_ = array_pitch(sums_, lines_.length);

  const auto reserve = [&](int64_t bytes) {
    return std::exchange(buffers_bytes_, buffers_bytes_ + round_up(bytes, kLineBytes));
  };
  for (std::size_t operand = first_operand_; operand < end_operand_; ++operand) {
    if (std::ranges::any_of(shapes_, [&](const Shape& shape) { return shape.stages[operand].has_value(); }))
      buffer_at_[operand] = reserve(lines_.length * cells_.length * element_bytes_[operand] + kLineBytes);
  }
  if (fusion_ != Fusion::none) {
    const bool by_row = fusion_ == Fusion::lines && as_ == LinesAs::rows;
    if (as_ == LinesAs::columns) scratch_at_ = reserve(int64_t{kFusedArrays} * partial_pitch_);
    if (job.keeps_terms || fusion_ == Fusion::lane_groups)
      kept_at_ = reserve((by_row ? 1 : round_up(lines_.length, job.lanes(target))) * cells_.length * sum_bytes_);
  }

  partial_bytes_ = static_cast<int64_t>(job.totals) * partial_pitch_;
  if (split_) {
    partials_ = std::min(batch_tiles, std::max<int64_t>(target.l2_bytes / partial_bytes_, 4) * workers_);
  }
  errors_at_ = static_cast<int64_t>(job.arrays) * array_pitch_;
  batch_bytes_ = errors_at_ + (split_ || cells_.tiles > 1 ? (1 + partials_) * partial_bytes_ : 0);
}

LineEngine::Shape LineEngine::prepare_shape(const LineJob& job, LinesAs as, Axes axes, const Target& target) const {
  Shape shape;
  LineTile& tile = shape.tile;
  tile.count = volume(std::span(axes).first(job.kept.size()));
  tile.length = volume(axes) / tile.count;
  tile.chain = job.chain;
  // Only long quarters are streams worth starting, unless there are no other rows to read beside.
  tile.long_row = (volume(job.kept) < 3 ? 2048 : 32768) / job.element_bytes();

  tile.line_cells = volume(job.along);
  // In the kernel's order: first the axes between its runs, then those within them.
  if (as == LinesAs::columns) std::rotate(axes.begin(), axes.begin() + std::ssize(job.kept), axes.end());
  const auto between = std::span(axes).first((as == LinesAs::rows ? job.kept : job.along).size());
  const auto within = std::span(axes).subspan(between.size());
  for (std::size_t operand = first_operand_; operand < end_operand_; ++operand) {
    const int64_t run_bytes = volume(within) * element_bytes_[operand];
    const std::optional<int64_t> pitch = even_stride(between, operand);
    const bool is_adjacent = volume(within) == 1 || even_stride(within, operand) == element_bytes_[operand];
    const bool suits_kernel = folded_ || fusion_ == Fusion::lane_groups
                                  ? volume(between) == 1 || pitch == run_bytes
                                  : fusion_ == Fusion::lines || volume(within) >= job.lanes(target);
    const bool is_too_short = folded_ && job.writes && volume(axes) < job.lanes(target);
    if (pitch && is_adjacent && suits_kernel && !is_too_short) {
      tile.pitch[operand] = volume(between) > 1 ? *pitch : run_bytes;
      tile.ahead[operand] = prefetch_distance(as, run_bytes, tile.pitch[operand]);
    } else {
      tile.pitch[operand] = run_bytes;
      shape.stages[operand].emplace(axes, operand, element_bytes_[operand], target);
    }
  }
  tile.stream = stream_ && !shape.stages[kOut];
  return shape;
}

void LineEngine::reduce_tile(const Reducer& reducer, const LineTile& tile, Arrays totals) const {
  folded_ ? reduce_folded(reducer, tile, sums_, lists_, totals) : reducer.run(tile, totals);
}

LineTile LineEngine::part_of(const LineTile& tile, Range runs, Range elements) const {
  const auto [lines, cells] = as_ == LinesAs::rows ? std::pair(runs, elements) : std::pair(elements, runs);
  LineTile part = tile;
  for (std::size_t operand = first_operand_; operand < end_operand_; ++operand)
    part.data[operand] += runs.first * tile.pitch[operand] + elements.first * element_bytes_[operand];
  part.count = lines.count;
  part.length = cells.count;
  part.first_line += lines.first;
  part.first_cell += cells.first;
  if (part.factors.per_line.data != nullptr) part.factors.per_line.data += lines.first * sum_bytes_;
  return part;
}

/// Streams the whole cache lines of a tile, as far as that pays.
void LineEngine::map_streaming(Mapper mapper, LineTile tile) const {
  // A shorter run that starts or ends within a line would stream too little of itself.
  constexpr int64_t kLongRunBytes = 2048;
  const auto [runs, elements] =
      as_ == LinesAs::rows ? std::pair(tile.count, tile.length) : std::pair(tile.length, tile.count);
  const int64_t element_bytes = element_bytes_[kOut];
  const int64_t bytes = elements * element_bytes;
  const int64_t steps = fusion_ == Fusion::lane_groups ? runs * bytes : bytes | tile.pitch[kOut];
  const bool whole_lines = bytes_to_line_start(tile.data[kOut]) == 0 && steps % kLineBytes == 0;
  if (whole_lines || bytes < kLongRunBytes || fusion_ != Fusion::none) {
    tile.stream = whole_lines;
    return mapper(tile);
  }
  for (int64_t run = 0; run < runs; ++run) {
    // Each end takes one more line, so that it fills a vector.
    const auto with_a_line = [](int64_t end_bytes) { return end_bytes > 0 ? end_bytes + kLineBytes : 0; };
    const int64_t head = with_a_line(bytes_to_line_start(tile.data[kOut] + run * tile.pitch[kOut]));
    const std::array<int64_t, 4> ends{0, head, bytes - with_a_line((bytes - head) % kLineBytes), bytes};
    for (std::size_t part = 0; part < 3; ++part) {
      if (ends[part] == ends[part + 1]) continue;
      LineTile piece =
          part_of(tile, {run, 1}, {ends[part] / element_bytes, (ends[part + 1] - ends[part]) / element_bytes});
      piece.stream = part == 1;
      mapper(piece);
    }
  }
}

void LineEngine::map_and_finish(Mapper mapper, const LineTile& tile, const TileEpilogue& epilogue,
                                const Launch& launch) const {
  // A piece stays in the first cache beside its inputs. The last of a run may be a little longer, lest it be
  // shorter than a vector.
  constexpr int64_t kPiece = 4096;
  constexpr int64_t kMargin = kLineBytes / sizeof(float);
  alignas(kLineBytes) std::array<float, kPiece + 2 * kMargin> unrounded;
  const bool rows = as_ == LinesAs::rows;
  const auto [runs, elements] = rows ? std::pair(tile.count, tile.length) : std::pair(tile.length, tile.count);
  const bool is_fused = fusion_ != Fusion::none;
  const int64_t most_runs = is_fused && !rows ? runs : std::max<int64_t>(kPiece / elements, 1);
  for (int64_t run = 0; run < runs; run += most_runs) {
    for (int64_t first = 0, count = 0; first < elements; first += count) {
      count = is_fused || elements - first <= kPiece + kMargin ? elements - first : kPiece;
      const int64_t some_runs = std::min(most_runs, runs - run);
      LineTile piece = part_of(tile, {run, some_runs}, {first, count});
      const BlockOut out{piece.data[kOut], piece.pitch[kOut], element_bytes_[kOut]};
      piece.stream = false;
      if (element_bytes_[kOut] != sum_bytes_) {
        piece.data[kOut] = reinterpret_cast<std::byte*>(unrounded.data());
        piece.pitch[kOut] = count * sum_bytes_;
        piece.ahead[kOut] = 0;
      }
      mapper(piece);
      const TilePlace place{.rows = {rows ? piece.first_line : piece.first_cell, some_runs},
                            .columns = {rows ? piece.first_cell : piece.first_line, count}};
      epilogue.run(launch, place, {piece.data[kOut], piece.pitch[kOut], sum_bytes_}, out);
    }
  }
}

int64_t LineEngine::shortest_step() const {
  return std::ranges::min_element(shapes_, {}, [](const Shape& shape) { return shape.tile.length; })->tile.length;
}

Tiling LineEngine::tiling() const {
  const Shape& full = shapes_[0];
  return {{"lines per tile", {lines_.length}},
          {"step", {cells_.length}},
          {"steps per line", {cells_.tiles}},
          {"tiles", {grid_.tiles()}},
          {"lines per batch", {batch_lines_}},
          {"batches", {batches()}},
          {"threads", {workers_}},
          {"threads per batch", {split_ || parts_ > 1 ? workers_ : 1}},
          {"buffered operands",
           {std::ranges::count_if(full.stages, [](const auto& stage) { return stage.has_value(); })}},
          {"streaming stores", {full.tile.stream ? 1 : 0}}};
}

LineEngine::Batch::Batch(const LineEngine& engine, const Launch& launch, const Tensors& tensors, int64_t index,
                         Range parts, int worker)
    : engine_(engine),
      launch_(launch),
      tensors_(tensors),
      index_(index),
      worker_(worker),
      memory_(launch.workspace + engine.workers_ * engine.buffers_bytes_ + worker * engine.batch_bytes_) {
  const int64_t tiles = engine.batch_panels_ * engine.cells_.tiles;
  tiles_ = {index * tiles, std::min(tiles, engine.grid_.tiles() - index * tiles)};
  if (engine.parts_ > 1) {
    const auto start = [&](int64_t part) {
      return tiles_.first + tiles_.count / engine.parts_ * part + std::min(part, tiles_.count % engine.parts_);
    };
    tiles_ = {start(parts.first), start(parts.end()) - start(parts.first)};
  }
  lines_.first = engine.first_line(index);
  lines_.count = engine.first_line(index + 1) - lines_.first;
}

/// Calls visit(tile, index, offset of its first line in an array), with the inputs in place.
template <class Visit>
void LineEngine::Batch::for_each_tile(Range tiles, const Factors& factors, bool maps, int64_t joined,
                                      Visit visit) const {
  const LineEngine& engine = engine_;
  const auto work = [&](int worker, int64_t begin, int64_t end) {
    std::byte* const buffers = launch_.workspace + worker * engine.buffers_bytes_;
    TileGrid::Cursor cursor(engine.grid_, tiles.first + begin);
    for (int64_t index = tiles.first + begin; index < tiles.first + end; ++index) {
      const Shape& shape = engine.shapes_[cursor.shape()];
      const Offsets at = cursor.origin();
      cursor.advance();
      const auto home = [&](std::size_t operand) {
        return const_cast<std::byte*>(tensors_[operand]) + at[operand];
      };
      LineTile tile = shape.tile;
      for (std::size_t operand = maps ? kOut : kIn; operand < engine.end_operand_; ++operand) {
        const std::optional<TileStage>& stage = shape.stages[operand];
        tile.data[operand] = stage ? buffers + engine.buffer_at_[operand] : home(operand);
        tile.next[operand] = tensors_[operand] + cursor.origin()[operand];
        if (operand == kOut) continue;
        if (stage) stage->move(home(operand), tile.data[operand]);
        // In place, the output's lines are in cache already.
        tile.stream &= tensors_[operand] != tensors_[kOut];
      }
      if (engine.fusion_ != Fusion::none) {
        tile.scratch = {buffers + engine.scratch_at_, engine.partial_pitch_};
        tile.kept = buffers + engine.kept_at_;
      }
      // A fused tile may be so small that a division shows.
      const bool has_whole_lines = engine.cells_.tiles == 1;
      tile.first_line = engine.lines_.first(has_whole_lines ? index : index / engine.cells_.tiles);
      if (!has_whole_lines) tile.first_cell = engine.cells_.first(index % engine.cells_.tiles);
      const int64_t line = tile.first_line - lines_.first;
      const int64_t offset = (joined > 1 ? line / joined : line) * engine.sum_bytes_;
      tile.factors = factors;
      if (factors.per_line.data != nullptr) tile.factors.per_line.data += offset;
      if (joined > 1) {
        tile.count /= joined;
        tile.length *= joined;
        tile.pitch = advanced({}, tile.pitch, joined);
      }
      visit(tile, index, offset);
      if (const auto& stage = shape.stages[kOut]; stage && maps) stage->move(tile.data[kOut], home(kOut));
    }
    if (maps && engine.split_ && engine.stream_) finish_streaming();
  };
  engine.split_ ? parallel_for(launch_, engine.workers_, tiles.count, work) : work(worker_, 0, tiles.count);
}

void LineEngine::Batch::merge(const Reducer& reducer, int64_t tile, Arrays partial, Arrays totals,
                              int64_t joined) const {
  const LineEngine& engine = engine_;
  const int64_t panel = tile / engine.cells_.tiles;
  const int64_t first = engine.lines_.first(panel);
  const int64_t count = (engine.lines_.first(panel + 1) - first) / joined;
  const Arrays errors{memory_ + engine.errors_at_, engine.partial_pitch_};
  totals = totals.from_byte((first - lines_.first) / joined * engine.sum_bytes_);
  const bool starts = tile % engine.cells_.tiles == 0;
  if (!starts && reducer.merge != nullptr) return reducer.merge(totals, errors, partial, count);
  for (std::size_t total = 0; total < reducer.totals; ++total) {
    if (starts) {
      std::memcpy(totals[total], partial[total], count * engine.sum_bytes_);
      std::memset(errors[total], 0, count * engine.sum_bytes_);
    } else {
      engine.lists_.merge(reducer.combine, engine.sums_)(totals[total], errors[total], partial[total], count);
    }
  }
}

void LineEngine::Batch::reduce(const Reducer& reducer, const Factors& factors, Arrays totals,
                               int64_t joined) const {
  const LineEngine& engine = engine_;
  const auto partial = [&](int64_t slot) {
    return Arrays{memory_ + engine.errors_at_ + (1 + slot) * engine.partial_bytes_, engine.partial_pitch_};
  };
  if (!engine.split_) {
    return for_each_tile(tiles_, factors, false, joined, [&](const LineTile& tile, int64_t index, int64_t offset) {
      if (engine.cells_.tiles == 1) return engine.reduce_tile(reducer, tile, totals.from_byte(offset));
      engine.reduce_tile(reducer, tile, partial(0));
      merge(reducer, index, partial(0), totals, joined);
    });
  }
  for (int64_t first = tiles_.first; first < tiles_.end(); first += engine.partials_) {
    const Range tiles{first, std::min(engine.partials_, tiles_.end() - first)};
    for_each_tile(tiles, factors, false, joined, [&](const LineTile& tile, int64_t index, int64_t) {
      engine.reduce_tile(reducer, tile, partial(index - first));
    });
    for (int64_t slot = 0; slot < tiles.count; ++slot) merge(reducer, first + slot, partial(slot), totals, joined);
  }
}

void LineEngine::Batch::map(Mapper mapper, const Factors& factors, const TileEpilogue& epilogue) const {
  for_each_tile(tiles_, factors, true, 1, [&](const LineTile& tile, int64_t, int64_t) {
    engine_.map_and_finish(mapper, tile, epilogue, launch_);
  });
}

void LineEngine::Batch::map(Mapper mapper, const Factors& factors) const {
  const auto map_tile = [&](const LineTile& tile) {
    tile.stream ? engine_.map_streaming(mapper, tile) : mapper(tile);
  };
  for_each_tile(tiles_, factors, true, 1, [&](const LineTile& tile, int64_t, int64_t) {
    engine_.folded_ ? FoldedTile(tile, engine_.arrays_, engine_.sums_).for_each_part(map_tile) : map_tile(tile);
  });
}

}  // namespace tilewright::cpu
