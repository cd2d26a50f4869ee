#include "backends/cpu/strategies.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/buffered_writer.h"
#include "backends/cpu/concat/kernels.h"
#include "backends/cpu/copy/box_mover.h"
#include "backends/cpu/copy/copy_list.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "ops/concat.h"

namespace tilewright::cpu {
namespace {

/// The axis along which a piece repeats its run of bytes, if it has no more than one.
Axis rows_of(const CopyProblem& copy) { return copy.axes.empty() ? Axis{} : copy.axes.front(); }

int64_t row_bytes(const ConcatProblem& problem) {
  const CopyProblem& last = problem.pieces.back().copy;
  return last.origin[kOut] + last.run_bytes;
}

/// Whether the result is a dense matrix, each of whose rows is one run of bytes from each piece in turn.
bool joins_rows(const ConcatProblem& problem) {
  const Axis rows = rows_of(problem.pieces.front().copy);
  int64_t start = 0;
  for (const auto& [input, copy] : problem.pieces) {
    if (copy.axes.size() > 1 || copy.origin != Offsets{start} || rows_of(copy).length != rows.length) return false;
    if (rows.length > 1 && rows_of(copy).stride[kOut] != row_bytes(problem)) return false;
    start += copy.run_bytes;
  }
  return true;
}

/// Whether a run of this size moves as one element of a BoxMover.
bool is_word(int64_t bytes) { return bytes <= 8 && std::has_single_bit(static_cast<std::uint64_t>(bytes)); }

enum class Joining : bool { by_piece, interleaved };

/// Cuts up the result, not the list of pieces. So all the pieces share one parallel loop, however small or unequal
/// they are, and each cache line of the result is finished at once, by one thread.
class JoinedRows final : public Kernel {
 public:
  JoinedRows(const ConcatProblem& problem, const Target& target, Joining joining)
      : rows_(rows_of(problem.pieces.front().copy).length),
        row_bytes_(row_bytes(problem)),
        // On Zen 5, plain stores stayed ahead until the tensors passed 9/8 of the last cache.
        stream_(should_stream(target, 3 * rows_ * row_bytes_ / 2)),
        grid_({{rows_, {row_bytes_}}, {row_bytes_, {1}}}, choose_tile(problem, target, joining), {}),
        workers_(plan_workers(target, grid_.tiles(), 2 * rows_ * row_bytes_)),
        copy_kernels_(kernels_for<CopyKernels>(target)) {
    // Only a tile that is one stretch of the result can be streamed.
    stream_ &= grid_.tile()[0] == 1 || grid_.tile()[1] == row_bytes_;
    const auto& moves = kernels_for<BoxKernels>(target).by_log_size;
    move_bytes_ = moves[0].rows;
    for (const auto& [input, copy] : problem.pieces) {
      const auto width = static_cast<std::uint64_t>(copy.run_bytes);
      pieces_.push_back({input, copy.origin[kOut], copy.origin[kOut] + copy.run_bytes, rows_of(copy).stride[kIn],
                         is_word(copy.run_bytes) ? moves[std::countr_zero(width)].elements : nullptr});
    }
    if (joining == Joining::interleaved) interleaver_.emplace(problem.pieces.front().copy.run_bytes, target);
    // A piece at a time leaves gaps in the result, which the prefetchers follow badly. On Zen 5, that took half as
    // long again as whole rows in turn once the tensors outgrew the last cache. Only narrow pieces gain by it.
    const auto is_wide = [](const Piece& piece) { return piece.end - piece.begin >= kLineBytes; };
    if (grid_.tile()[1] == row_bytes_ && pieces_.size() <= kMostParts && std::ranges::all_of(pieces_, is_wide))
      join_rows_ = kernels_for<ConcatKernels>(target).join_rows;
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, workers_, grid_.tiles(), [&](int /*worker*/, int64_t begin, int64_t end) {
      BufferedWriter writer(copy_kernels_, stream_);
      TileGrid::Cursor cursor(grid_, begin);
      for (int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
        const Range rows = cursor.along(0);
        const Range bytes = cursor.along(1);
        std::byte* const out = launch.output(0) + cursor.origin()[kOut];
        if (grid_.tile()[0] == 1 && !interleaver_) {
          copy_stretch(launch, rows.first, bytes, out, writer);
          continue;
        }
        std::byte* const to = stream_ ? writer.open(out) : out;
        // A BoxMover needs aligned words, and a word made of several smaller elements need not be aligned.
        const bool shuffles = interleaver_ && bytes_to_line_start(to) % pieces_.front().end == 0;
        if (shuffles) {
          interleave(launch, rows, bytes, to);
        } else if (join_rows_ != nullptr) {
          copy_rows(launch, rows, to);
        } else {
          copy_columns(launch, rows, bytes, to);
        }
        if (stream_) writer.close(rows.count * bytes.count);
      }
    });
  }

  int64_t table_bytes() const override { return bytes_held(pieces_); }
  int threads() const override { return workers_; }

  Tiling tiling() const override {
    return {{"rows and their bytes", {rows_, row_bytes_}},
            {"tile", grid_.tile()},
            {"tiles", {grid_.tiles()}},
            {"threads", {workers_}},
            {"streaming stores", {stream_ ? 1 : 0}}};
  }

 private:
  static constexpr int64_t kTileBytes = BufferedWriter::kCapacity;
  /// The prefetchers follow only so many inputs at once.
  static constexpr std::size_t kMostParts = 16;

  struct Piece {
    std::size_t input;
    int64_t begin;  ///< Its bytes in a row of the result.
    int64_t end;
    int64_t pitch;                ///< Of the input's rows.
    BoxKernels::Move move_words;  ///< Null unless its run is one word.
  };

  /// A single row that fits the workers' second caches gives each of them one tile, so that none helps with lines
  /// that another holds. On two Zen 5 cores that saved 8%.
  int64_t stretch_bytes(const Target& target) const {
    const int64_t workers = plan_workers(target, ceil_div(row_bytes_, kLineBytes), 2 * row_bytes_);
    const bool fits = rows_ == 1 && 2 * row_bytes_ <= workers * target.l2_bytes;
    return std::min(row_bytes_, fits ? round_up(ceil_div(row_bytes_, workers), kLineBytes) : target.l1_bytes);
  }

  /// Rows and bytes. Narrow pieces get enough rows to pay for a call each, and to read whole cache lines.
  Lengths choose_tile(const ConcatProblem& problem, const Target& target, Joining joining) const {
    const int64_t tile_bytes = std::min(kTileBytes, target.l1_bytes / 2);
    const int64_t mean_width = row_bytes_ / std::ssize(problem.pieces);
    const int64_t fewest_rows = std::min(ceil_div(2 * kLineBytes, mean_width), tile_bytes / kLineBytes);
    const int64_t rows = std::min(rows_, std::max(tile_bytes / row_bytes_, fewest_rows));
    if (rows == 1 && joining == Joining::by_piece) return {1, stretch_bytes(target)};
    return {rows, rows * row_bytes_ <= tile_bytes ? row_bytes_ : round_down(tile_bytes / rows, kLineBytes)};
  }

  /// Calls visit(piece, from, offset, count) for the part of each piece that lies among these bytes of a row.
  template <class Visit>
  void for_each_part(const Launch& launch, int64_t row, Range bytes, Visit visit) const {
    for (auto piece = std::ranges::upper_bound(pieces_, bytes.first, {}, &Piece::end);
         piece != pieces_.end() && piece->begin < bytes.end(); ++piece) {
      const int64_t first = std::max(piece->begin, bytes.first);
      visit(*piece, launch.input(piece->input) + row * piece->pitch + (first - piece->begin), first - bytes.first,
            std::min(piece->end, bytes.end()) - first);
    }
  }

  void copy_stretch(const Launch& launch, int64_t row, Range bytes, std::byte* out, BufferedWriter& writer) const {
    for_each_part(launch, row, bytes, [&](const Piece&, const std::byte* from, int64_t offset, int64_t count) {
      stream_ ? writer.stream(from, out + offset, count) : void(std::memcpy(out + offset, from, count));
    });
  }

  void copy_rows(const Launch& launch, Range rows, std::byte* out) const {
    std::array<RowPart, kMostParts> parts;
    std::ranges::transform(pieces_, parts.begin(), [&](const Piece& piece) {
      return RowPart{launch.input(piece.input) + rows.first * piece.pitch, piece.pitch, piece.end - piece.begin};
    });
    join_rows_(parts.data(), std::ssize(pieces_), rows.count, out);
  }

  void copy_columns(const Launch& launch, Range rows, Range bytes, std::byte* out) const {
    for_each_part(launch, rows.first, bytes,
                  [&](const Piece& piece, const std::byte* from, int64_t offset, int64_t count) {
                    const Axis down{rows.count, {row_bytes_, piece.pitch}};
                    if (piece.move_words != nullptr && count == piece.end - piece.begin) {
                      piece.move_words(from, out + offset, {.outer = {}, .middle = {}, .inner = down});
                    } else {
                      move_bytes_(from, out + offset, {.outer = {}, .middle = down, .inner = {count, {1, 1}}});
                    }
                  });
  }

  /// Lays the pieces' columns end to end, which makes them one matrix that vector shuffles can transpose.
  void interleave(const Launch& launch, Range rows, Range bytes, std::byte* out) const {
    alignas(kLineBytes) std::array<std::byte, kTileBytes> columns;
    const int64_t width = pieces_.front().end;
    const int64_t column_bytes = rows.count * width;
    for_each_part(launch, rows.first, bytes, [&](const Piece&, const std::byte* from, int64_t offset, int64_t) {
      std::memcpy(columns.data() + offset * rows.count, from, column_bytes);
    });
    interleaver_->move(BoxAxes().add(bytes.count / width, width, column_bytes).add(rows.count, row_bytes_, width),
                       columns.data(), out);
  }

  int64_t rows_;
  int64_t row_bytes_;
  bool stream_;
  TileGrid grid_;
  int workers_;
  const CopyKernels& copy_kernels_;
  BoxKernels::Move move_bytes_ = nullptr;
  decltype(ConcatKernels::join_rows) join_rows_ = nullptr;  ///< Null unless a tile is written row by row.
  std::vector<Piece> pieces_;
  std::optional<BoxMover> interleaver_;
};

Verdict consider_rows(const ConcatProblem& problem, const Target& /*target*/) {
  return joins_rows(problem) ? Verdict::takes()
                             : Verdict::cannot("the result is not rows made of one run from each input");
}

Verdict consider_interleave(const ConcatProblem& problem, const Target& /*target*/) {
  const int64_t width = problem.pieces.front().copy.run_bytes;
  const auto is_column = [&](const ConcatProblem::Piece& piece) {
    return piece.copy.run_bytes == width && rows_of(piece.copy).stride[kIn] == width;
  };
  if (!joins_rows(problem) || !is_word(width) || !std::ranges::all_of(problem.pieces, is_column))
    return Verdict::cannot("the inputs are not dense columns of one width, of 1, 2, 4 or 8 bytes");
  return Verdict::takes();
}

template <Joining joining>
std::unique_ptr<Kernel> build_rows(const ConcatProblem& problem, const Target& target) {
  return std::make_unique<JoinedRows>(problem, target, joining);
}

std::unique_ptr<Kernel> build_pieces(const ConcatProblem& problem, const Target& target) {
  auto list = std::make_unique<CopyList>();
  for (const auto& [input, copy] : problem.pieces) list->add(input, copy, target);
  return list;
}

constexpr auto kStrategies = std::to_array<Strategy<ConcatProblem>>({
    {"interleave", consider_interleave, build_rows<Joining::interleaved>},
    {"rows", consider_rows, build_rows<Joining::by_piece>},
    {"pieces", takes_anything<ConcatProblem>, build_pieces},
});

}  // namespace

template <>
Strategies<ConcatProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
