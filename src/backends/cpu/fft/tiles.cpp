// The passes that take one line at a time, as a matrix.
#include <bit>
#include <cmath>
#include <optional>

#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/fft/line_pass.h"
#include "backends/cpu/fft/matrix_fft.h"
#include "backends/cpu/parallel.h"
#include "plan/tile_grid.h"

namespace tilewright::cpu {
namespace {

MatrixFft::End read_end(const Lines& lines) {
  const FftAxis& axis = lines.axis;
  return {lines.from,
          read_step(axis.stride),
          axis.present,
          lines.inverse,
          1,
          {},
          axis.kind == FftKind::complex_to_real ? axis.length : 0};
}

MatrixFft::End write_end(const Lines& lines) {
  const FftAxis& axis = lines.axis;
  return {lines.to,
          write_step(axis.stride),
          axis.outputs(),
          lines.inverse,
          lines.scale,
          {},
          axis.kind == FftKind::real_to_complex ? axis.length : 0};
}

/// For all the lines, with what it costs if their items are not adjacent.
double total_cycles(const Lines& lines, double line_cycles, const PanelType& type) {
  constexpr Step kCacheLineApart{64};
  const auto moves = [&](const MatrixFft::End& end) {
    return static_cast<double>(end.count) / static_cast<double>(type.lanes) *
           (Port::cycles(end.format, end.step, kCacheLineApart, type) -
            Port::cycles(end.format, {end.format.item_bytes()}, {}, type));
  };
  return static_cast<double>(volume(lines.batch)) *
         (line_cycles + moves(read_end(lines)) + moves(write_end(lines)));
}

MatrixShape chirp_shape(const FftAxis& axis, const PanelType& type) {
  const int64_t least = std::max<int64_t>(axis.present, 1) + axis.outputs() - 1;
  const auto rows =
      static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::sqrt(static_cast<double>(least)))));
  return shape_of(FftKind::complex, rows, quick_length(ceil_div(least, rows)), type);
}

/// Many lines are dealt to the threads; each of a few is shared among them.
class LineByLine : public LinePass {
 public:
  void run(Place from, Place to, const Launch& launch) const final {
    const int64_t bytes = line_bytes();
    const FftAxis& axis = lines_.axis;
    parallel_for(launch, workers_, grid_.tiles(), [&](int worker, int64_t begin, int64_t end) {
      Launch own = launch;
      own.workspace += worker * bytes;
      for (TileGrid::Cursor line(grid_, begin); begin < end; ++begin) {
        const Offsets origin = line.origin();
        line.advance();
        Ahead ahead;
        foresee(ahead, 0, from + read_step(line.origin()), axis.present * axis.stride[kIn],
                axis.present * lines_.from.item_bytes(), cache_bytes_);
        if (to.re != from.re)
          foresee(ahead, 1, to + write_step(line.origin()), axis.outputs() * axis.stride[kOut],
                  axis.outputs() * lines_.to.item_bytes(), cache_bytes_);
        transform(from + read_step(origin), to + write_step(origin), own, ahead);
      }
    });
  }

  int64_t workspace_bytes() const final { return workers_ * line_bytes(); }
  int threads() const final { return workers_ * line_workers_; }
  Tiling tiling() const final {
    return {{"matrix", {shape_.rows, shape_.columns}}, {"threads per line", {line_workers_}}};
  }

 protected:
  LineByLine(const Lines& lines, const MatrixShape& shape, const Target& target)
      : lines_(lines),
        shape_(shape),
        cache_bytes_(target.l2_bytes),
        grid_(lines.batch, Lengths(lines.batch.size(), 1), {}),
        workers_(
            plan_workers(target, grid_.tiles(), cost_bytes(shape.cycles * static_cast<double>(grid_.tiles())))),
        // The turned panels move from core to core, which only a long line is worth.
        line_workers_(plan_workers(target, shape.rows, cost_bytes(shape.cycles / 4))) {
    const double busy = static_cast<double>(grid_.tiles()) / static_cast<double>(ceil_div(grid_.tiles(), workers_));
    (line_workers_ * 0.8 > busy ? workers_ : line_workers_) = 1;
  }

  virtual void transform(Place from, Place to, const Launch& launch, Ahead& ahead) const = 0;
  virtual int64_t line_bytes() const = 0;

  Lines lines_;
  MatrixShape shape_;
  int64_t cache_bytes_;
  TileGrid grid_;
  int workers_;
  int line_workers_;
};

class TilesPass final : public LineByLine {
 public:
  TilesPass(const Lines& lines, const PanelType& type)
      : LineByLine(lines, choose_shape(lines.axis.kind, lines.axis.length, type), type.target),
        fft_(lines.axis.kind, shape_, read_end(lines), write_end(lines), type, line_workers_) {}

  int64_t table_bytes() const override { return fft_.table_bytes(); }

 private:
  void transform(Place from, Place to, const Launch& launch, Ahead& ahead) const override {
    fft_.run(from, to, launch, ahead);
  }
  int64_t line_bytes() const override { return fft_.workspace_bytes(); }

  MatrixFft fft_;
};

/// Bluestein's method. A Hermitian sequence's results are the real parts of those of its first half, doubled.
class ChirpPass final : public LineByLine {
 public:
  ChirpPass(const Lines& lines, const PanelType& type)
      : LineByLine(lines, chirp_shape(lines.axis, type), type.target) {
    const FftAxis& axis = lines.axis;
    const int64_t length = shape_.rows * shape_.columns;
    const std::vector<Number> chirp = chirp_of(axis.length, std::max(axis.present, axis.outputs()), type.precision);
    const std::vector<Number> spectrum = chirp_spectrum(chirp, axis.present, axis.outputs(), length);
    const Format format{type.precision, Form::interleaved};
    const MatrixFft::End product{format, {format.item_bytes()}, length};
    product_bytes_ = round_up(length * format.item_bytes(), kWorkspaceAlignment);

    MatrixFft::End from = read_end(lines);
    MatrixFft::End to = product;
    from.factor = [&](int64_t j) {
      return chirp[j] * (axis.kind == FftKind::complex_to_real && 2 * j % axis.length != 0 ? 2.0 : 1.0);
    };
    to.factor = [&](int64_t k) { return spectrum[k]; };
    there_.emplace(FftKind::complex, shape_, from, to, type, line_workers_);

    // The way back is on conjugates.
    from = product;
    from.conjugate = true;
    to = write_end(lines);
    to.conjugate = !to.conjugate;
    to.factor = [&](int64_t k) { return std::conj(chirp[k]); };
    back_.emplace(FftKind::complex, shape_, from, to, type, line_workers_);
  }

  int64_t table_bytes() const override { return there_->table_bytes() + back_->table_bytes(); }

 private:
  void transform(Place from, Place to, const Launch& launch, Ahead& ahead) const override {
    const Place product{launch.workspace};
    Launch rest = launch;
    rest.workspace += product_bytes_;
    there_->run(from, product, rest, ahead);
    back_->run(product, to, rest, ahead);
  }
  int64_t line_bytes() const override { return product_bytes_ + there_->workspace_bytes(); }

  int64_t product_bytes_;
  std::optional<MatrixFft> there_;
  std::optional<MatrixFft> back_;
};

}  // namespace

double tiles_cycles(const Lines& lines, const Target& target) {
  const PanelType type(lines.to.number, target);
  return total_cycles(lines, choose_shape(lines.axis.kind, lines.axis.length, type).cycles, type);
}

std::unique_ptr<LinePass> build_tiles_pass(const Lines& lines, const Target& target) {
  return std::make_unique<TilesPass>(lines, PanelType(lines.to.number, target));
}

double chirp_cycles(const Lines& lines, const Target& target) {
  // Two transforms, the products, and the moves that those keep apart from the passes.
  constexpr double kTransforms = 3.5;
  const PanelType type(lines.to.number, target);
  return total_cycles(lines, kTransforms * chirp_shape(lines.axis, type).cycles, type);
}

std::unique_ptr<LinePass> build_chirp_pass(const Lines& lines, const Target& target) {
  return std::make_unique<ChirpPass>(lines, PanelType(lines.to.number, target));
}

}  // namespace tilewright::cpu
