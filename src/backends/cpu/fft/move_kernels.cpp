#include "backends/cpu/fft/move_kernels.h"

#include "backends/cpu/fft/fetcher.h"
#include "backends/cpu/fft/interleaved.h"
#include "backends/cpu/simd/floats.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// The numbers of a row that are transposed at a time: a block's, or half a vector's if that is more.
template <class T>
constexpr int kPiece = kSide<T> * (kVectorBytes == 4 * kBlockBytes ? 2 : 1);

TILEWRIGHT_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/// A table of addresses, kept in memory. The compiler would put those that it has no room for in vector registers,
/// and getting them back takes the turns of shuffles.
template <class Address, std::size_t count>
TILEWRIGHT_INLINE const Address* in_memory(const std::array<Address, count>& addresses) {
  return unoptimised(addresses.data());
}

template <class T, int64_t half = kVectorBytes / 2>
TILEWRIGHT_INLINE Vec<T> load_halves(const void* lower, const void* upper) {
  return bits_as<T>(hn::Combine(Tag<std::uint8_t, 2 * half>(), load_bytes<half>(upper), load_bytes<half>(lower)));
}

/// From the piece at row_of(lane) for each lane, a vector for each of its numbers. The loads do what they can,
/// since shuffles are scarcer.
template <class T, class Row>
TILEWRIGHT_INLINE std::array<Vec<T>, kPiece<T>> load_transposed(Row row_of) {
  std::array<std::array<Vec<T>, kSide<T>>, kPiece<T> / kSide<T>> squares;
  unrolled<kSide<T>>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    if constexpr (kVectorBytes == kBlockBytes) {
      squares[0][i] = bits_as<T>(load_bytes(row_of(i)));
    } else {
      const auto two_rows = [&](int first) TILEWRIGHT_INLINE_LAMBDA {
        return load_halves<T>(row_of(first * kSide<T> + i), row_of((first + 1) * kSide<T> + i));
      };
      if constexpr (kPiece<T> == kSide<T>) {
        squares[0][i] = two_rows(0);
      } else {
        const auto [even, odd] = split_blocks(two_rows(0), two_rows(2));
        squares[0][i] = even;
        squares[1][i] = odd;
      }
    }
  });
  std::array<Vec<T>, kPiece<T>> vectors;
  unrolled<kPiece<T> / kSide<T>>([&](auto square) TILEWRIGHT_INLINE_LAMBDA {
    transpose_squares(squares[square]);
    unrolled<kSide<T>>([&](auto i)
                           TILEWRIGHT_INLINE_LAMBDA { vectors[square * kSide<T> + i] = squares[square][i]; });
  });
  return vectors;
}

template <class Stored, int parts, bool loads>
class Mover {
 public:
  static void numbers(const PanelMove& given) {
    const PanelMove move = given;
    for (int64_t first = move.lanes.first, end = 0; first < move.lanes.first + move.lanes.count; first = end) {
      end = least((first / kWidth + 1) * kWidth, move.lanes.first + move.lanes.count);
      std::byte* const panel = move.panels.data + first / kWidth * move.panels.pitch;
      for (int64_t item = 0; item < move.items; ++item) {
        unrolled<parts>([&](auto part) TILEWRIGHT_INLINE_LAMBDA {
          const auto factor = static_cast<T>(move.factors[part]);
          T* number =
              reinterpret_cast<T*>(at_slot(panel, move.slots[item * move.slot_step + part])) + first % kWidth;
          for (int64_t lane = first; lane < end; ++lane, ++number) {
            Stored* const stored = stored_at(move.memory + lane * move.lane_step + item * move.item_step) + part;
            if constexpr (!loads) {
              *stored = *number * factor;
            } else if constexpr (std::is_same_v<Stored, T>) {
              *number = *stored * factor;
            } else {
              *number = hn::GetLane(load(stored, Part{1})) * factor;
            }
          }
        });
      }
    }
  }

  static void rows(const PanelMove& given) {
    const PanelMove move = given;
    if (move.items * parts < (loads && std::is_same_v<Stored, T> ? kPiece<T> : kWidth)) return numbers(move);
    for (int64_t first = 0; first < move.lanes.count; first += kWidth) {
      // Missing lanes repeat the last.
      std::array<Stored*, kWidth> lines;
      const int64_t lanes = least(kWidth, move.lanes.count - first);
      std::byte* line = move.memory + first * move.lane_step;
      unrolled<kWidth>([&](auto lane) TILEWRIGHT_INLINE_LAMBDA {
        lines[lane] = stored_at(line);
        line = unoptimised(line + (int64_t{lane} + 1 < lanes ? move.lane_step : 0));
      });
      std::byte* const panel = move.panels.data + first / kWidth * move.panels.pitch;
      if constexpr (loads) {
        load_rows(move, in_memory(lines), panel);
      } else {
        store_rows(move, in_memory(lines), lanes, panel);
      }
    }
  }

  static void columns(const PanelMove& move) {
    if constexpr (parts == 2) {
      if (move.lane_step < 0) return move_columns<true>(move);
    }
    move_columns<false>(move);
  }

 private:
  using T = Wide<Stored>;
  static constexpr int64_t kWidth = kLanes<T>;
  using Factors = std::array<Vec<T>, 2>;

  static TILEWRIGHT_INLINE Stored* stored_at(std::byte* address) { return reinterpret_cast<Stored*>(address); }
  static TILEWRIGHT_INLINE Factors factors_of(const PanelMove& move) {
    return {splat(static_cast<T>(move.factors[0])), splat(static_cast<T>(move.factors[parts - 1]))};
  }

  /// Calls visit(first) for pieces of that size which cover a row. The last may overlap the one before.
  template <class Visit>
  static TILEWRIGHT_INLINE void for_each_piece(int64_t count, int64_t size, Visit visit) {
    for (int64_t first = 0; first < count; first += size) visit(least(first, count - size));
  }

  static TILEWRIGHT_INLINE void load_rows(const PanelMove& move, Stored* const* lines, std::byte* panel) {
    const Factors factors = factors_of(move);
    const int64_t slot_step = parts == 2 ? 1 : move.slot_step;
    Fetcher<kPiece<T>> fetcher(*move.ahead);
    const auto load_piece = [&](int64_t first, auto row_of) TILEWRIGHT_INLINE_LAMBDA {
      fetcher.step();
      const auto vectors = load_transposed<T>(row_of);
      unrolled<kPiece<T>>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        store_bytes(vectors[i] * factors[i % 2], at_slot(panel, move.slots[(first + i) * slot_step]));
      });
    };
    if constexpr (std::is_same_v<Stored, T>) {
      for_each_piece(move.items * parts, kPiece<T>, [&](int64_t first) TILEWRIGHT_INLINE_LAMBDA {
        load_piece(first, [&](int lane) TILEWRIGHT_INLINE_LAMBDA { return lines[lane] + first; });
      });
    } else {
      for_each_piece(move.items, kWidth, [&](int64_t first) TILEWRIGHT_INLINE_LAMBDA {
        alignas(kVectorBytes) std::array<std::array<T, kWidth>, kWidth> wide;
        for (int lane = 0; lane < kWidth; ++lane) store_bytes(load(lines[lane] + first), wide[lane].data());
        for (int at = 0; at < kWidth; at += kPiece<T>)
          load_piece(first + at, [&](int lane) TILEWRIGHT_INLINE_LAMBDA { return &wide[lane][at]; });
      });
    }
  }

  static TILEWRIGHT_INLINE void store_rows(const PanelMove& move, Stored* const* lines, int64_t lanes,
                                           const std::byte* panel) {
    const Factors each = factors_of(move);
    const Vec<T> factors = hn::OddEven(each[1], each[0]);
    const int64_t slot_step = parts == 2 ? 1 : move.slot_step;
    Fetcher<kPiece<T>> fetcher(*move.ahead);
    for_each_piece(move.items * parts, kWidth, [&](int64_t first) TILEWRIGHT_INLINE_LAMBDA {
      const Slot* const slots = move.slots + first * slot_step;
      unrolled<kWidth / kPiece<T>>([&](auto piece) TILEWRIGHT_INLINE_LAMBDA {
        constexpr int kFirstLane = decltype(piece)::value * kPiece<T>;
        if (kFirstLane >= lanes) return;
        fetcher.step();
        const auto vectors = load_transposed<T>([&](int i) TILEWRIGHT_INLINE_LAMBDA {
          return at_slot(panel, slots[i * slot_step]) + kFirstLane * kSize<T>;
        });
        // A missing lane is stored first, and then overwritten by the last that there is.
        unrolled<kPiece<T>>([&](auto back) TILEWRIGHT_INLINE_LAMBDA {
          constexpr int kRow = kPiece<T> - 1 - decltype(back)::value;
          store_bytes(vectors[kRow] * factors, lines[kFirstLane + kRow] + first);
        });
      });
    });
  }

  template <class Extent>
  static TILEWRIGHT_INLINE void move_numbers(Stored* stored, std::byte* vector, const Factors& factors,
                                             Extent extent) {
    if constexpr (loads) {
      store_bytes(load(stored, extent) * factors[0], vector);
    } else {
      store(bits_as<T>(load_bytes(vector)) * factors[0], stored, extent);
    }
  }

  template <bool reversed>
  static TILEWRIGHT_INLINE void move_pairs(Stored* first, std::byte* re, std::byte* im, const Factors& factors) {
    Stored* const stored = reversed ? first - 2 * (kWidth - 1) : first;
    const auto in_order = [](Vec<T> vector) TILEWRIGHT_INLINE_LAMBDA {
      return reversed ? hn::Reverse(Tag<T>(), vector) : vector;
    };
    if constexpr (loads) {
      const Complex<T> value = load_interleaved(stored);
      store_bytes(in_order(value.re) * factors[0], re);
      store_bytes(in_order(value.im) * factors[1], im);
    } else {
      store_interleaved<T>(
          {in_order(bits_as<T>(load_bytes(re)) * factors[0]), in_order(bits_as<T>(load_bytes(im)) * factors[1])},
          stored);
    }
  }

  template <bool reversed>
  static void move_columns(const PanelMove& given) {
    const PanelMove move = given;
    const Factors factors = factors_of(move);
    const int64_t whole = move.lanes.count / kWidth;
    constexpr int64_t kStep = (reversed ? -parts : parts) * kWidth;
    for (int64_t item = 0; whole > 0 && item < move.items; ++item) {
      const Slot* const slots = move.slots + item * move.slot_step;
      std::byte* const first = at_slot(move.panels.data, slots[0]);
      std::byte* const second = at_slot(move.panels.data, slots[parts - 1]);
      Stored* const row = stored_at(move.memory + item * move.item_step);
      for (int64_t panel = 0; panel < whole; ++panel) {
        Stored* const stored = row + panel * kStep;
        const int64_t at = panel * move.panels.pitch;
        for (int64_t line = 0; line < parts * kWidth * kSize<Stored>; line += kLineBytes)
          prefetch(stored, kItemsAhead * move.item_step + (reversed ? -line : line));
        if constexpr (parts == 2) {
          move_pairs<reversed>(stored, first + at, second + at, factors);
        } else {
          move_numbers(stored, first + at, factors, Whole{});
        }
      }
    }
    if (move.lanes.count % kWidth == 0) return;
    PanelMove rest = move;
    rest.lanes = {whole * kWidth, move.lanes.count % kWidth};
    numbers(rest);
  }
};

template <class Stored, int parts, bool loads>
constexpr MoveKernels::Moves kMoves{Mover<Stored, parts, loads>::rows, Mover<Stored, parts, loads>::columns,
                                    Mover<Stored, parts, loads>::numbers};

template <bool loads>
MoveKernels::Moves find_moves(DType stored, bool pairs) {
  if constexpr (loads) {
    if (stored == DType::f16) return kMoves<F16, 1, true>;
    if (stored == DType::bf16) return kMoves<BF16, 1, true>;
  }
  if (stored == DType::f32) return pairs ? kMoves<float, 2, loads> : kMoves<float, 1, loads>;
  return pairs ? kMoves<double, 2, loads> : kMoves<double, 1, loads>;
}

/// Each run of points is transposed, and then twiddled on its way to a panel of its own.
template <class T, bool factored>
void turn_with(const PanelTurn& given) {
  const PanelTurn turn = given;
  constexpr int64_t kWidth = kLanes<T>;
  Fetcher<2 * kPiece<T>> fetcher(*turn.ahead);
  const std::byte* twiddles = turn.lane_twiddles;
  std::byte* to = turn.to.data;
  for (int64_t first = 0; first < turn.points; first += kWidth, to += turn.to.pitch) {
    std::array<const std::byte*, kWidth> points;
    const auto find_sources = [&](auto point_of) TILEWRIGHT_INLINE_LAMBDA {
      unrolled<kWidth>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        points[i] = at_slot(turn.panel, turn.slots[2 * point_of(first + i)]);
      });
    };
    if (first + kWidth <= turn.points) {
      find_sources([](int64_t point) TILEWRIGHT_INLINE_LAMBDA { return point; });
    } else {
      find_sources([&](int64_t point) TILEWRIGHT_INLINE_LAMBDA { return least(point, turn.points - 1); });
    }
    const std::byte* const* const sources = in_memory(points);
    Complex<T> common{splat(T{1}), splat(T{0})};
    if constexpr (factored) common = Complex<T>::load(turn.panel_twiddles + first / kWidth * kPointBytes);
    for (int64_t lane = 0; lane < turn.lanes; lane += kPiece<T>) {
      fetcher.step();
      const auto load_part = [&](int64_t offset) TILEWRIGHT_INLINE_LAMBDA {
        return load_transposed<T>([&](int i)
                                      TILEWRIGHT_INLINE_LAMBDA { return sources[i] + lane * kSize<T> + offset; });
      };
      const auto re = load_part(0);
      const auto im = load_part(kVectorBytes);
      unrolled<kPiece<T>>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
        if (lane + int64_t{i} >= turn.lanes) return;
        Complex<T> twiddle = Complex<T>::load(twiddles + (lane + i) * kPointBytes);
        if constexpr (factored) twiddle = twiddle * common;
        const Complex<T> value = Complex<T>{re[i], im[i]} * twiddle;
        const auto put = [&](Vec<T> part, Slot slot) TILEWRIGHT_INLINE_LAMBDA {
          store_bytes(part, at_slot(to, slot));
          if constexpr (factored) prefetch(at_slot(to, slot), 2 * turn.to.pitch);
        };
        put(value.re, turn.to_slots[2 * (lane + i)]);
        put(value.im, turn.to_slots[2 * (lane + i) + 1]);
      });
    }
    twiddles += kWidth * kPointBytes;
  }
}

template <class T>
void turn(const PanelTurn& turn) {
  turn.panel_twiddles != nullptr ? turn_with<T, true>(turn) : turn_with<T, false>(turn);
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const MoveKernels& MoveKernels::compiled() {
  static constexpr MoveKernels kTable{find_moves<true>, find_moves<false>, turn<float>, turn<double>};
  return kTable;
}
template const MoveKernels& MoveKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
