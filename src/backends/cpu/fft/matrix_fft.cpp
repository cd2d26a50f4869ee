#include "backends/cpu/fft/matrix_fft.h"

#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/fft/line_pass.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

FftKind first_kind(FftKind kind) { return kind == FftKind::real_to_complex ? kind : FftKind::complex; }
FftKind second_kind(FftKind kind) { return kind == FftKind::complex_to_real ? kind : FftKind::complex; }

}  // namespace

MatrixShape shape_of(FftKind kind, int64_t rows, int64_t columns, const PanelType& type) {
  constexpr double kMoveCycles = 4;
  constexpr double kPortCycles = 100;
  constexpr double kTurnCycles = 5.5;
  constexpr double kLineCycles = 80;
  const int64_t first_lanes = inputs_of(kind, columns);
  const int64_t second_lanes = outputs_of(kind, rows);
  const auto step = [&](FftKind step_kind, int64_t length, int64_t lanes, double more) {
    const int64_t bytes = working_points(step_kind, length) * type.point_bytes;
    // A panel may outgrow the cache only as far as a square matrix's would.
    if (bytes > 2 * type.target.l2_bytes && length > 8 * lanes) return std::numeric_limits<double>::infinity();
    const double moves = static_cast<double>(length) * (step_kind == FftKind::complex ? 1 : 0.5);
    const int64_t ragged = lanes % type.lanes;
    const bool has_edge = kind == FftKind::complex && ragged == 0 && length % 4 == 0 &&
                          choose_algorithm(length, false).algorithm == Algorithm::mixed_radix;
    return (static_cast<double>(ceil_div(lanes, type.lanes)) *
                (panel_cycles(step_kind, length) + (has_edge ? 0 : moves * kMoveCycles + kPortCycles) + more) +
            static_cast<double>(ragged) * moves * kMoveCycles) *
           crowding(bytes, type.target);
  };
  const double turn = static_cast<double>(round_up(second_lanes, type.lanes)) * kTurnCycles;
  return {rows, columns,
          (kLineCycles + step(first_kind(kind), rows, first_lanes, turn) +
           step(second_kind(kind), columns, second_lanes, 0))};
}

MatrixShape choose_shape(FftKind kind, int64_t n, const PanelType& type) {
  std::vector<int64_t> divisors{1};
  int64_t last = 0;
  std::size_t fresh = 0;
  for (const int64_t prime : prime_factors(n)) {
    const std::size_t end = divisors.size();
    for (std::size_t i = std::exchange(last, prime) == prime ? fresh : 0; i < end; ++i)
      divisors.push_back(divisors[i] * prime);
    fresh = end;
  }
  MatrixShape best{n, 1, std::numeric_limits<double>::infinity()};
  for (const int64_t rows : divisors) {
    const MatrixShape shape = shape_of(kind, rows, n / rows, type);
    if (shape.cycles < best.cycles) best = shape;
  }
  return best;
}

MatrixFft::Side::Side(Port::Way way, FftKind kind, int64_t length, int64_t pitch, bool halved, const End& end,
                      const PanelType& type, int workers)
    : fft(make_panel_fft(kind, length, type)),
      all_lanes(halved ? pitch / 2 + 1 : pitch),
      panel_pitch(round_up(fft->panel_bytes, kWorkspaceAlignment) | kWorkspaceAlignment),
      panels_per_task(std::min(panels_at_once(panel_pitch + fft->spare_bytes, type),
                               ceil_div(ceil_div(all_lanes, type.lanes), workers > 1 ? 4 * workers : 1))),
      tasks(ceil_div(all_lanes, panels_per_task * type.lanes)),
      loads_(way == Port::Way::load),
      length_(length),
      pitch_(pitch),
      halved_(halved),
      end_(end),
      type_(type),
      slots_(loads_ ? fft->in.data() : fft->out.data()),
      port_(way, end.format, kind == FftKind::complex, end.scale, type),
      factor_items_(end.factor ? ceil_div(end.count, pitch) : 0),
      factors_(Table::of_points(type, ceil_div(all_lanes, type.lanes) * factor_items_,
                                [&](int64_t point, int64_t lane) {
                                  const int64_t index =
                                      point / factor_items_ * type.lanes + lane + point % factor_items_ * pitch;
                                  return index < end.count ? end.factor(index) : 0;
                                })),
      whole_lanes_(all_lanes / type.lanes * type.lanes) {
  if (!halved && !end.factor && end.hermitian_length == 0 && end.count == length * pitch &&
      Port::suits_edges(end.format, end.step))
    edges_ = fft->edges_among({loads_, !loads_});
  end_.factor = nullptr;  // It may refer to what is gone by the first run.
}

inline Range MatrixFft::Side::lanes_of(int64_t task) const {
  const int64_t size = panels_per_task * type_.lanes;
  return {task * size, std::min(size, all_lanes - task * size)};
}

/// The sequence's end may cut through one item's lanes.
void MatrixFft::Side::move_items(Place sequence, Range lanes, PanelRow panels, Range items, bool mirrored) const {
  const int64_t way = mirrored ? -1 : 1;
  const auto first_index = [&](int64_t item) {
    return (mirrored ? length_ * pitch_ : 0) + way * (lanes.first + item * pitch_);
  };
  const auto patch = [&](Range some_lanes, Range some_items) {
    return Patch{sequence + end_.step * first_index(some_items.first),
                 end_.step * way,
                 end_.step * (way * pitch_),
                 some_lanes,
                 some_items,
                 panels,
                 slots_,
                 end_.conjugate != mirrored};
  };
  // The items before `cut` are whole, and those after it are missing; if mirrored, the other way round.
  const int64_t beyond = first_index(0) - end_.count + 1;
  const int64_t cut =
      std::clamp(ceil_div(mirrored ? beyond : 2 - lanes.count - beyond, pitch_), items.first, items.end());
  const Range before{items.first, cut - items.first};
  const Range after{cut, items.end() - cut};
  const Range whole = mirrored ? after : before;
  const Range rest = mirrored ? before : after;
  if (whole.count > 0) port_.move(patch({0, lanes.count}, whole));
  if (rest.count == 0) return;
  if (loads_) port_.clear(panels, lanes.count, slots_, rest);
  const int64_t edge = mirrored ? cut - 1 : cut;
  const int64_t missing = first_index(edge) + (mirrored ? 1 : lanes.count) - end_.count;
  if (missing < lanes.count) port_.move_exactly(patch({mirrored ? missing : 0, lanes.count - missing}, {edge, 1}));
}

void MatrixFft::Side::move(Place sequence, Range lanes, PanelRow panels) const {
  const int64_t direct = halved_ ? ceil_div(length_, 2) : length_;
  move_items(sequence, lanes, panels, {0, direct}, false);
  if (halved_) move_items(sequence, lanes, panels, {direct, length_ - direct}, true);
}

void MatrixFft::Side::multiply(Range lanes, PanelRow panels) const {
  const auto kernel = kernels_for<PointKernels>(type_.target).of(type_.precision).multiply_lanes;
  const std::byte* const factors = factors_.data() + lanes.first / type_.lanes * factor_items_ * type_.point_bytes;
  for (int64_t panel = 0; panel * type_.lanes < lanes.count; ++panel) {
    kernel({panels.data + panel * panels.pitch, slots_}, factors + panel * factor_items_ * type_.point_bytes,
           factor_items_);
  }
}

void MatrixFft::Side::make_real(Range lanes, PanelRow panels) const {
  const int64_t n = end_.hermitian_length;
  const int64_t bytes = size_of(type_.precision);
  for (const int64_t index : {int64_t{0}, n % 2 == 0 ? n / 2 : 0}) {
    const int64_t lane = index % pitch_ - lanes.first;
    if (lane < 0 || lane >= lanes.count || index >= end_.count) continue;
    const int64_t number = slots_[index / pitch_ * 2 + 1] * type_.lanes + lane % type_.lanes;
    std::memset(panels.data + lane / type_.lanes * panels.pitch + number * bytes, 0, bytes);
  }
}

inline PanelColumns MatrixFft::Side::columns_of(Place sequence, Range lanes, PanelRow panels) const {
  return {sequence.re + lanes.first * end_.step.re,
          pitch_ * end_.step.re,
          panels,
          lanes.count / type_.lanes,
          {end_.scale, end_.conjugate ? -end_.scale : end_.scale}};
}

inline void MatrixFft::Side::load(Place sequence, Range lanes, PanelRow panels, Ahead& ahead) const {
  if (edges_of(lanes).first) return fft->edge_passes()->run_first(columns_of(sequence, lanes, panels), ahead);
  move(sequence, lanes, panels);
  if (end_.hermitian_length > 0) make_real(lanes, panels);
  if (factor_items_ > 0) multiply(lanes, panels);
}

inline void MatrixFft::Side::store(Place sequence, Range lanes, PanelRow panels, Ahead& ahead) const {
  if (edges_of(lanes).last) return fft->edge_passes()->run_last(columns_of(sequence, lanes, panels), ahead);
  if (factor_items_ > 0) multiply(lanes, panels);
  if (end_.hermitian_length > 0) make_real(lanes, panels);
  move(sequence, lanes, panels);
}

MatrixFft::MatrixFft(FftKind kind, const MatrixShape& shape, const End& from, const End& to, const PanelType& type,
                     int workers)
    : lanes_(type.lanes),
      point_bytes_(type.point_bytes),
      workers_(workers),
      first_(Port::Way::load, first_kind(kind), shape.rows, shape.columns, kind == FftKind::complex_to_real, from,
             type, workers),
      second_(Port::Way::store, second_kind(kind), shape.columns, shape.rows, kind == FftKind::real_to_complex, to,
              type, workers),
      turn_(type.precision == DType::f64 ? kernels_for<MoveKernels>(type.target).turn_f64
                                         : kernels_for<MoveKernels>(type.target).turn_f32),
      runs_(ceil_div(second_.all_lanes, lanes_)),
      turned_bytes_(runs_ * second_.panel_pitch),
      scratch_bytes_(round_up(std::max(first_.panels_per_task * (first_.panel_pitch + first_.fft->spare_bytes),
                                       second_.panels_per_task * second_.fft->spare_bytes),
                              kWorkspaceAlignment)) {
  const int64_t n = shape.rows * shape.columns;
  const Roots roots(n, type.precision);
  const int64_t panels = ceil_div(first_.all_lanes, lanes_);
  const auto twiddle = [&](int64_t run, int64_t lane, int64_t column) {
    return roots((run * lanes_ + lane) * column % n);
  };
  // A whole table is as large as the sequence, and is worth its place only in the first cache.
  factored_ = panels * runs_ * lanes_ * type.point_bytes > type.target.l1_bytes / 4;
  lane_twiddles_ = Table::of_points(type, (factored_ ? 1 : panels) * runs_ * lanes_, [&](int64_t i, int64_t lane) {
    return twiddle(i / lanes_ % runs_, lane, i / lanes_ / runs_ * lanes_ + i % lanes_);
  });
  panel_twiddles_ = Table::of_points(type, factored_ ? panels * runs_ : 0, [&](int64_t i, int64_t lane) {
    return twiddle(i % runs_, lane, i / runs_ * lanes_);
  });
}

int64_t MatrixFft::table_bytes() const {
  return first_.table_bytes() + second_.table_bytes() + lane_twiddles_.bytes() + panel_twiddles_.bytes();
}

void MatrixFft::first_step(Place from, int64_t task, std::byte* turned, std::byte* scratch, Ahead& ahead) const {
  const Range lanes = first_.lanes_of(task);
  const int64_t points = second_.all_lanes;
  first_.load(from, lanes, {scratch, first_.panel_pitch}, ahead);
  std::byte* const spare = scratch + first_.panels_per_task * first_.panel_pitch;
  for (int64_t lane = lanes.first; lane < lanes.end(); lane += lanes_, scratch += first_.panel_pitch) {
    turn_({first_.fft->run_row({scratch}, 1, spare, first_.edges_of(lanes), ahead).data,
           first_.fft->out.data(),
           points,
           std::min(lanes_, lanes.end() - lane),
           lane_twiddles_.data() + (factored_ ? 0 : lane * runs_ * point_bytes_),
           factored_ ? panel_twiddles_.data() + lane / lanes_ * runs_ * point_bytes_ : nullptr,
           {turned, second_.panel_pitch},
           second_.fft->in.data() + 2 * lane,
           &ahead});
  }
}

void MatrixFft::second_step(Place to, int64_t task, std::byte* turned, std::byte* scratch, Ahead& ahead) const {
  const Range lanes = second_.lanes_of(task);
  const PanelRow panels{turned + task * second_.panels_per_task * second_.panel_pitch, second_.panel_pitch};
  second_.store(
      to, lanes,
      second_.fft->run_row(panels, ceil_div(lanes.count, lanes_), scratch, second_.edges_of(lanes), ahead), ahead);
}

void MatrixFft::run(Place from, Place to, const Launch& launch, Ahead& ahead) const {
  const auto for_each_task = [&](const Side& side, auto step, Place sequence) {
    const auto some = [&](int worker, int64_t begin, int64_t end, Ahead& ranges) {
      for (int64_t task = begin; task < end; ++task)
        (this->*step)(sequence, task, launch.workspace, launch.workspace + turned_bytes_ + worker * scratch_bytes_,
                      ranges);
    };
    if (workers_ == 1) return some(0, 0, side.tasks, ahead);
    parallel_for(launch, workers_, side.tasks, [&](int worker, int64_t begin, int64_t end) {
      Ahead none;
      some(worker, begin, end, none);
    });
  };
  for_each_task(first_, &MatrixFft::first_step, from);
  for_each_task(second_, &MatrixFft::second_step, to);
}

}  // namespace tilewright::cpu
