#include "backends/cpu/matmul/tiled_matmul.h"

#include <bit>

#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

[[gnu::always_inline]] inline Offsets offsets_at(const Axes& axes, int64_t index) {
  int64_t out = 0;
  int64_t a = 0;
  int64_t b = 0;
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    const auto& [length, stride] = axes[axis];
    const int64_t steps = axis > 0 ? index % length : index;
    if (axis > 0) index /= length;
    out += steps * stride[kOut];
    a += steps * stride[kIn];
    b += steps * stride[kIn2];
  }
  return {out, a, b};
}

/// The axes of the batch along which `b` varies.
Axes axes_of_b(Axes batch) {
  std::erase_if(batch, [](const Axis& axis) { return axis.stride[kIn2] == 0; });
  return batch;
}

Axes sets_of(Axes batch) {
  int64_t sets = 1;
  for (std::size_t axis = batch.size(); axis-- > 0;) {
    const bool varies = batch[axis].stride[kIn2] != 0;
    batch[axis].stride = {varies ? sets : 0};
    if (varies) sets *= batch[axis].length;
  }
  return batch;
}

TileLayout layout_of(const MatmulProblem& problem, bool transposed, bool has_bias) {
  if (transposed) return {problem.n_axes, problem.m_axes, has_bias ? TileBias::per_row : TileBias::none};
  return {problem.m_axes, problem.n_axes, has_bias ? TileBias::per_column : TileBias::none};
}

}  // namespace

OrientedMatmul::OrientedMatmul(const MatmulProblem& problem, bool is_transposed)
    : transposed(is_transposed),
      dtype(problem.dtype),
      element_bytes(size_of(dtype)),
      c_bytes(size_of(problem.sums())),
      batch(volume(problem.batch)),
      m((transposed ? problem.n : problem.m).length),
      n((transposed ? problem.m : problem.n).length),
      k(problem.k.length) {
  const Axis& rows = transposed ? problem.n : problem.m;
  const Axis& columns = transposed ? problem.m : problem.n;
  const std::size_t left = transposed ? kIn2 : kIn;
  const std::size_t right = transposed ? kIn : kIn2;
  const auto stride = [&](const Axis& axis, std::size_t operand) {
    return axis.length > 1 ? axis.stride[operand] : element_bytes;
  };
  a = {nullptr, stride(rows, left), stride(problem.k, left)};
  b = {nullptr, stride(problem.k, right), stride(columns, right)};
  out = {nullptr, stride(rows, kOut), stride(columns, kOut)};
}

EvenCut split_k(const OrientedMatmul& gemm, int64_t kc, int64_t columns) {
  constexpr int64_t kNominalCores = 16;
  constexpr int64_t kRowsPerTask = 48;
  // Shorter parts would spend too much of their time on storing and joining their sums.
  constexpr int64_t kLeastTerms = 2048;
  constexpr int64_t kLeastProducts = int64_t{1} << 15;
  const int64_t tasks = gemm.batch * ceil_div(gemm.m, kRowsPerTask) * ceil_div(gemm.n, columns);
  if (tasks >= kNominalCores) return {gemm.k, kc, 1};
  const int64_t least = std::max(kLeastTerms, kLeastProducts / (gemm.m * gemm.n));
  // A power of two shares out evenly on the usual machines.
  const auto parts = static_cast<std::uint64_t>(std::min(ceil_div(2 * kNominalCores, tasks), gemm.k / least));
  return {gemm.k, kc, static_cast<int64_t>(std::bit_floor(parts))};
}

int64_t matrices_of_b(const MatmulProblem& problem) { return volume(axes_of_b(problem.batch)); }

TiledMatmul::TiledMatmul(const MatmulProblem& problem, const OrientedMatmul& gemm, const MatmulTiling& tiling,
                         bool has_registers, const Target& target)
    : gemm_(gemm),
      tiling_(tiling),
      is_long_(ceil_div(tiling.terms.longest(), tiling.kc) > LongSums::kPlainBlocks),
      is_in_place_(has_one_pass() && gemm.element_bytes == gemm.c_bytes && gemm.out.column_stride == gemm.c_bytes),
      problem_(problem),
      sets_(sets_of(problem.batch)),
      epilogue_(problem.epilogue,
                layout_of(problem, gemm.transposed, problem.bias && !(has_registers && has_one_pass())), target),
      is_simple_(gemm.out.column_stride == gemm.element_bytes &&
                 (has_registers && has_one_pass() ? epilogue_.simple().has_value()
                                                  : problem.epilogue.is_identity() && !problem.bias) &&
                 (is_in_place_ || gemm.element_bytes < gemm.c_bytes)),
      prefetches_batch_(gemm.batch > 1 && tiles() == gemm.batch && has_one_pass() &&
                        gemm.k > target.l2_bytes / gemm.element_bytes / gemm.batch / (gemm.m + gemm.n)),
      narrow_(kernels_for<PackKernels>(target).narrowing(gemm.dtype)),
      add_(kernels_for<MicroKernels>(target).add(problem.sums())) {
  const auto& bias = problem.bias;
  if (bias && (bias->dtype != problem.sums() || (bias->stride != gemm.c_bytes && problem.n.length > 1))) {
    pack_bias_ = kernels_for<PackKernels>(target).widening(bias->dtype);
    bias_at_ = arena_.add((gemm.transposed ? tiling.rows : tiling.columns).longest() * gemm.c_bytes);
  }
  // A core moves about this many bytes of its cache in a cycle.
  constexpr double kBytesPerCycle = 32;
  const double results = static_cast<double>(gemm.batch) * static_cast<double>(gemm.m * gemm.n);
  const double cost =
      tiling.cycles * kBytesPerCycle + (is_simple_ ? 0 : results * static_cast<double>(epilogue_.cost()));
  workers_ = plan_workers(target, tiles() * tiling.terms.pieces(),
                          static_cast<int64_t>(std::min(cost, double{kMaxBytes})));
}

void TiledMatmul::reserve_buffers(int64_t columns_at_once, int64_t pack_pieces, const Target& target) {
  pack_pieces_ = pack_pieces;
  if (is_in_place_) return;
  c_stride_ = spread_pitch(round_up(columns_at_once * gemm_.c_bytes, kLineBytes));
  c_buffer_bytes_ = tiling_.rows.longest() * c_stride_;
  c_at_ = arena_.add(c_buffer_bytes_);
  if (is_long_) long_sums_.emplace(kMaxBytes, problem_.sums(), c_buffer_bytes_, target, arena_);
}

int64_t TiledMatmul::workspace_bytes() const {
  const int64_t parts = tiling_.terms.pieces();
  return workers_ * arena_.bytes() + (parts > 1 ? tiles() * parts * c_buffer_bytes_ : 0);
}

Tiling TiledMatmul::tiling() const {
  const int64_t rows = tiling_.rows.longest();
  const int64_t columns = tiling_.columns.longest();
  return {{"tile", {gemm_.transposed ? columns : rows, gemm_.transposed ? rows : columns}},
          {"kc", {tiling_.kc}},
          {"parts of k", {tiling_.terms.pieces()}},
          {"tiles", {tiles()}},
          {"threads", {workers_}}};
}

void TiledMatmul::pack(const std::byte* weight, std::byte* packed, const Launch& launch) const {
  const BlockIn& strides = gemm_.transposed ? gemm_.a : gemm_.b;
  const Axes matrices = axes_of_b(problem_.batch);
  parallel_for(launch, workers_, volume(matrices) * pack_pieces_, [&](int, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t set = task / pack_pieces_;
      pack_piece({weight + offsets_at(matrices, set)[kIn2], strides.row_stride, strides.column_stride}, set,
                 task % pack_pieces_, packed);
    }
  });
}

TiledMatmul::Task TiledMatmul::task_of(const Launch& launch, int worker, int64_t tile) const {
  const auto next = [&](const EvenCut& cut) {
    if (cut.pieces() == 1) return cut.piece(0);
    const int64_t index = tile % cut.pieces();
    tile /= cut.pieces();
    return cut.piece(index);
  };
  const Range columns = next(tiling_.columns);
  const Range rows = next(tiling_.rows);
  const Offsets at = offsets_at(problem_.batch, tile);
  Task task{
      launch, launch.workspace + worker * arena_.bytes(), {tile, rows, columns}, gemm_.a, gemm_.b, 0, gemm_.out,
      nullptr};
  (gemm_.transposed ? task.b : task.a).data = launch.input(0) + at[kIn];
  if (launch.packed != nullptr) {
    task.set = offsets_at(sets_, tile)[kOut];
  } else {
    (gemm_.transposed ? task.a : task.b).data = launch.input(kWeightInput) + at[kIn2];
  }
  task.out.data = launch.output(0) + at[kOut];
  task.out = task.out.from_cell(rows.first, columns.first);
  if (const auto& bias = problem_.bias) {
    const Range entries = gemm_.transposed ? rows : columns;
    task.bias = launch.input(problem_.bias_input(launch.inputs.size())) + entries.first * bias->stride;
    if (pack_bias_ != nullptr) {
      pack_bias_({task.bias, 0, bias->stride}, 1, entries.count, task.scratch + bias_at_, 0);
      task.bias = task.scratch + bias_at_;
    }
  }
  return task;
}

TileGemm::Tile TiledMatmul::tile_of(const Task& task, const Pass& pass) const {
  // Without terms, a may be a null pointer.
  return {.a = task.a.from_cell(gemm_.k > 0 ? task.place.rows.first : 0, 0),
          .b = task.b,
          .packed = task.launch.packed,
          .set = task.set,
          .m = task.place.rows.count,
          .columns = task.place.columns,
          .terms = pass.terms,
          .c = pass.c,
          .c_stride = pass.c_stride,
          .overwrites = pass.overwrites};
}

MicroEpilogue TiledMatmul::in_registers(const Task& task) const {
  MicroEpilogue epilogue{.column_bias = task.bias};
  if (const std::optional<SimpleEpilogue>& simple = epilogue_.simple(); simple && is_simple_) {
    epilogue.activation = *simple;
    if (simple->adds_residual) {
      const BlockIn residual = epilogue_.residual(task.launch, task.place);
      epilogue.residual = residual.data;
      epilogue.residual_stride = residual.row_stride;
    }
  }
  return epilogue;
}

std::pair<const std::byte*, const std::byte*> TiledMatmul::next_operands(const Task& task) const {
  if (!prefetches_batch_ || task.place.outer + 1 == gemm_.batch) return {};
  const Launch& launch = task.launch;
  const Offsets at = offsets_at(problem_.batch, task.place.outer + 1);
  return {launch.input(0) + at[kIn], launch.packed == nullptr ? launch.input(kWeightInput) + at[kIn2] : nullptr};
}

void TiledMatmul::finish(const Task& task, Range columns, const std::byte* c, int64_t c_stride) const {
  if (is_simple_ && is_in_place_) return;
  const int64_t column = columns.first - task.place.columns.first;
  if (is_simple_) {
    return narrow_({c, c_stride, gemm_.c_bytes}, task.place.rows.count, columns.count,
                   task.out.from_cell(0, column).data, task.out.row_stride);
  }
  const std::byte* const bias =
      task.bias != nullptr && !gemm_.transposed ? task.bias + column * gemm_.c_bytes : task.bias;
  epilogue_.run(task.launch, {task.place.outer, task.place.rows, columns}, {c, c_stride, gemm_.c_bytes},
                task.out.from_cell(0, column), bias);
}

void TiledMatmul::run_part(const Task& task, Range terms, std::byte* c) const {
  // The buffer is added up whole, with the ends of its rows.
  std::memset(c, 0, c_buffer_bytes_);
  if (!long_sums_) return multiply(task, {terms, c, c_stride_, true, false});
  const int64_t stretch = LongSums::kPlainBlocks * tiling_.kc;
  long_sums_->start(task.scratch);
  for (int64_t first = terms.first; first < terms.end(); first += stretch) {
    multiply(task, {{first, std::min(stretch, terms.end() - first)}, c, c_stride_, false, false});
    long_sums_->after_block(LongSums::kPlainBlocks - 1, c, task.scratch);
  }
  long_sums_->finish(c, task.scratch);
}

void TiledMatmul::join_parts(const Task& task, std::byte* parts) const {
  // Adding in pairs keeps the error within a few ulps.
  const int64_t count = tiling_.terms.pieces();
  for (int64_t distance = 1; distance < count; distance *= 2) {
    for (int64_t part = 0; part + distance < count; part += 2 * distance)
      add_(parts + part * c_buffer_bytes_, parts + (part + distance) * c_buffer_bytes_, c_buffer_bytes_);
  }
  finish(task, task.place.columns, parts, c_stride_);
}

void TiledMatmul::run(const Launch& launch) const {
  const int64_t parts = tiling_.terms.pieces();
  const auto for_each_task = [&](int workers, int64_t tasks, const auto& body) {
    parallel_for(launch, workers, tasks, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) body(worker, index);
    });
  };
  if (parts == 1) {
    return for_each_task(workers_, tiles(), [&](int worker, int64_t tile) {
      const Task task = task_of(launch, worker, tile);
      if (is_in_place_) return multiply(task, {{0, gemm_.k}, task.out.data, task.out.row_stride, true, true});
      std::byte* const c = task.scratch + c_at_;
      if (!is_long_) return multiply(task, {{0, gemm_.k}, c, c_stride_, true, true});
      run_part(task, {0, gemm_.k}, c);
      finish(task, task.place.columns, c, c_stride_);
    });
  }
  std::byte* const sums = launch.workspace + workers_ * arena_.bytes();
  const auto sums_of = [&](int64_t tile, int64_t part) { return sums + (tile * parts + part) * c_buffer_bytes_; };
  // The tiles of one part follow each other, since they read the same stretch of the operands.
  for_each_task(workers_, parts * tiles(), [&](int worker, int64_t index) {
    const int64_t tile = index % tiles();
    run_part(task_of(launch, worker, tile), tiling_.terms.piece(index / tiles()), sums_of(tile, index / tiles()));
  });
  for_each_task(workers_, tiles(),
                [&](int worker, int64_t tile) { join_parts(task_of(launch, worker, tile), sums_of(tile, 0)); });
}

}  // namespace tilewright::cpu
