#include "backends/cpu/conv/winograd/guard_kernels.h"

#include <array>
#include <limits>

#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

using Magnitudes = Vec<Magnitude>;
constexpr Magnitude kAllButSign = std::numeric_limits<Magnitude>::max();
constexpr int64_t kRows = kLanes<Magnitude>;

/// Reduces `count` vectors to one, in which each has kRows / count adjacent lanes. Reducing a vector's worth of
/// rows together takes three instructions a row, where one row alone would take eight.
template <int first, int count>
TILEWRIGHT_INLINE Magnitudes fold(const std::array<Magnitudes, kRows>& vectors) {
  if constexpr (count == 1) {
    return vectors[first];
  } else {
    const Magnitudes low = fold<first, count / 2>(vectors);
    const Magnitudes high = fold<first + count / 2, count / 2>(vectors);
    return hn::Max(hn::ConcatEven(Tag<Magnitude>(), high, low), hn::ConcatOdd(Tag<Magnitude>(), high, low));
  }
}

/// Gives a lane to each of up to kRows rows. Any further lanes repeat the last row.
TILEWRIGHT_INLINE Magnitudes largest_in_block(const std::byte* rows, int64_t pitch, int64_t count,
                                              int64_t row_bytes) {
  std::array<Magnitudes, kRows> largest;
  unrolled<kRows>([&](auto row) TILEWRIGHT_INLINE_LAMBDA { largest[row] = splat(Magnitude{0}); });
  for (int64_t at = 0; at < row_bytes; at += kVectorBytes) {
    const std::byte* from = rows + at;
    unrolled<kRows>([&](auto row) TILEWRIGHT_INLINE_LAMBDA {
      largest[row] = hn::Max(largest[row], bits_as<Magnitude>(load_bytes(from)) & splat(kAllButSign));
      if (row + 1 < count) from = unoptimised(from + pitch);
    });
  }
  return fold<0, kRows>(largest);
}

void largest_in_rows(const std::byte* rows, int64_t pitch, int64_t count, int64_t row_bytes, Magnitude* out) {
  int64_t row = 0;
  for (; row + kRows <= count; row += kRows)
    store_bytes(largest_in_block(rows + row * pitch, pitch, kRows, row_bytes), out + row);
  if (row == count) return;
  store_first_bytes<kVectorBytes>(
      bits_as<std::uint8_t>(largest_in_block(rows + row * pitch, pitch, count - row, row_bytes)),
      reinterpret_cast<std::byte*>(out + row), (count - row) * kSize<Magnitude>);
}

template <bool largest>
void find_in_windows(const Magnitude* cells, int64_t length, int64_t step, int64_t count, Magnitude* out) {
  for (int64_t first = 0; first < count; first += kLanes<Magnitude>) {
    Magnitudes found = splat(largest ? 0 : kAllButSign);
    for (int64_t offset = 0; offset < length * step; offset += step) {
      const Magnitudes more = bits_as<Magnitude>(load_bytes(cells + first + offset));
      found = largest ? hn::Max(found, more) : hn::Min(found, more);
    }
    store_bytes(found, out + first);
  }
}

void survey_tap(const std::byte* rows, int64_t count, int64_t row_bytes, TapSurvey& survey) {
  for (int64_t lane = 0; lane * kSize<float> < row_bytes; lane += kLanes<float>) {
    Vec<float> absolute = splat(0.0F);
    Vec<float> fractional = splat(0.0F);
    for (int64_t row = 0; row < count; ++row) {
      const auto magnitudes = hn::Abs(load_once<float>(rows + row * row_bytes + lane * kSize<float>));
      absolute += magnitudes;
      fractional = hn::Max(fractional, hn::IfThenZeroElse(hn::Trunc(magnitudes) == magnitudes, magnitudes));
    }
    store_bytes(absolute, &survey.absolute[lane]);
    store_bytes(fractional, &survey.fractional[lane]);
  }
}

/// Follows the sums of one vector of filters, a channel at a time.
class GrowthSurvey {
 public:
  TILEWRIGHT_INLINE GrowthSurvey(std::size_t taps, Vec<float> scale) : taps_(taps), scale_(scale) {
    for (std::size_t tap = 0; tap < taps; ++tap) running_[tap] = totals_[tap] = splat(0.0F);
    recent_.fill(splat(0.0F));
  }

  /// The channel's cells are given the sign that agrees best with its taps. That makes the sums grow steadily if
  /// the weights have one sign, one dominant tap, or one pattern that all the channels share.
  TILEWRIGHT_INLINE void add_channel(const std::byte* row, int64_t row_bytes,
                                     std::span<const PointSums::Tap> taps) {
    // Terms that differ by less than this share are rounded nearly alike.
    constexpr float kTolerance = 0x1p-14F;
    Vec<float> blend = splat(0.0F);
    Vec<float> absolute = splat(0.0F);
    for (const PointSums::Tap& tap : taps) {
      const Vec<float> weight = load_once<float>(row + tap.row * row_bytes);
      blend = hn::MulAdd(weight, splat(tap.vote), blend);
      absolute += hn::Abs(weight);
    }
    const Vec<float> cell = hn::CopySign(scale_, blend);
    Vec<float> squares = splat(0.0F);
    for (const PointSums::Tap& tap : taps) {
      Vec<float>& sum = running_[tap.index];
      sum = hn::MulAdd(load_once<float>(row + tap.row * row_bytes) * cell, splat(tap.magnification), sum);
      squares = hn::MulAdd(sum, sum, squares);
    }
    const Vec<float> term = hn::Abs(blend);
    Vec<float> distance = term;
    for (const Vec<float> other : recent_) distance = hn::Min(distance, hn::Abs(term - other));
    recent_ = {term, recent_[0], recent_[1], recent_[2]};
    absolute_ += absolute;
    repeated_ += hn::IfThenElseZero(distance <= term * splat(kTolerance), absolute);
    squares_ += squares;
  }

  /// Adds the running sums to the totals, which are then rounded that many times.
  TILEWRIGHT_INLINE void end_block(float roundings) {
    for (std::size_t tap = 0; tap < taps_; ++tap) {
      totals_[tap] += std::exchange(running_[tap], splat(0.0F));
      squares_ = hn::MulAdd(totals_[tap] * totals_[tap], splat(roundings), squares_);
    }
  }

  TILEWRIGHT_INLINE void store(Growth& growth, int64_t lane) const {
    store_bytes(absolute_ * scale_, &growth.absolute[lane]);
    store_bytes(squares_, &growth.squares[lane]);
    store_bytes(repeated_ / absolute_, &growth.repeated[lane]);
  }

 private:
  std::size_t taps_;
  Vec<float> scale_;
  Vec<float> absolute_ = splat(0.0F);
  Vec<float> squares_ = splat(0.0F);
  Vec<float> repeated_ = splat(0.0F);
  std::array<Vec<float>, 4> recent_;
  std::array<Vec<float>, PointSums::kMostTaps> running_;
  std::array<Vec<float>, PointSums::kMostTaps> totals_;
};

void survey_growth(const std::byte* panel, int64_t row_bytes, const PointSums& sums, const PerFilter& scales,
                   Growth& growth) {
  // The cells, the weights and the sums are each rounded about twice along the innermost axis. The roundings along
  // the other axes are magnified much less.
  constexpr float kTransformRoundings = 6;
  for (int64_t lane = 0; lane * kSize<float> < row_bytes; lane += kLanes<float>) {
    GrowthSurvey survey(sums.blocks.front().size(), load_once<float>(&scales[lane]));
    int64_t room = sums.kc;
    for (const std::vector<PointSums::Tap>& taps : sums.blocks) {
      for (int64_t channel = 0; channel < sums.channels; ++channel, --room) {
        if (room == 0) {
          survey.end_block(1);
          room = sums.kc;
        }
        survey.add_channel(panel + channel * row_bytes + lane * kSize<float>, row_bytes, taps);
      }
    }
    survey.end_block(kTransformRoundings);
    survey.store(growth, lane);
  }
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const GuardKernels& GuardKernels::compiled() {
  static constexpr GuardKernels kTable{cpu::largest_in_rows, find_in_windows<true>, find_in_windows<false>,
                                       cpu::survey_tap, cpu::survey_growth};
  return kTable;
}
template const GuardKernels& GuardKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
