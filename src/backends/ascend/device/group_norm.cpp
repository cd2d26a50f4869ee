// A chunk's moments come from two passes over it in UB, and those of a streamed group are merged by Welford's rule.
// They are a mean and a standard deviation, since a variance could overflow.
#include "backends/ascend/device/kernels.h"
#include "backends/ascend/device/lines.h"

namespace tilewright::ascend::TILEWRIGHT_ARCH {
namespace {

/// Leaves the root of a weighted sum of squares in the first vector, and spoils the others.
template <int kTerms>
__aicore__ void join_lengths(Lanes each, const Floats (&terms)[kTerms], const float (&weights)[kTerms],
                             const Floats& unit) {
  each.at_least(unit, terms[0], kLeastFloat);
  for (int i = 1; i < kTerms; ++i) each.max(unit, unit, terms[i]);
  for (int i = 0; i < kTerms; ++i) {
    each.divide(terms[i], terms[i], unit);
    each.multiply(terms[i], terms[i], terms[i]);
    i == 0 ? each.scale(terms[0], terms[0], weights[0]) : each.add_scaled(terms[0], terms[i], weights[i]);
  }
  each.sqrt(terms[0], terms[0]);
  each.multiply(terms[0], terms[0], unit);
}

}  // namespace

/// With a `given_rstd`, it only measures, for a gradient whose statistics were rounded: ops/norm.h has the
/// rule.
__global__ __aicore__ void kernels::group_norm(GM_ADDR x, GM_ADDR y, GM_ADDR mean, GM_ADDR rstd, GM_ADDR given_rstd,
                                               GM_ADDR weight, GM_ADDR bias, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  GET_TILING_DATA_WITH_STRUCT(LinesTiling, t, tiling);
  enum : uint8_t { kX, kY, kMean, kRstd, kGivenRstd, kWeight, kBias };
  GM_ADDR const addresses[] = {x, y, mean, rstd, given_rstd, weight, bias};
  const TPipe pipe;
  Lines lines(t, addresses);
  const Floats values = lines.tile(0);
  const Floats spare = lines.tile(1);
  // The mean counts from the pivot, which is near it, so that it keeps the bits that merging needs.
  const Floats centre = lines.vector(0);
  const Floats deviation = lines.vector(1);
  const Floats pivot = lines.vector(2);
  const Floats unit = lines.vector(3);
  const Floats rest = lines.vector(4);
  const Floats size = lines.vector(5);
  const Lanes& all = lines.all;
  const Lanes& each = lines.each;
  const auto measure = [&] {
    lines.read(kX, values);
    if (!lines.is_first_chunk()) lines.apply(Operation::subtract, values, values, pivot);
    all.scale(spare, values, 1.0F / static_cast<float>(lines.length()));
    lines.fold(ReduceType::SUM, centre, spare);
    lines.apply(Operation::subtract, values, values, centre);
    if (lines.is_first_chunk()) {
      // An infinite mean stays in the centre.
      each.at_most(pivot, centre, kLargestFloat);
      each.at_least(pivot, pivot, -kLargestFloat);
      each.subtract(centre, centre, pivot);
    }
    all.abs(spare, values);
    lines.fold(ReduceType::MAX, unit, spare);
    each.at_least(unit, unit, kLeastFloat);
    lines.apply(Operation::divide, spare, values, unit);
    lines.fold(ReduceType::SUM, rest, spare);
    all.multiply(spare, spare, spare);
    lines.fold(ReduceType::SUM, deviation, spare);
    each.fill(size, static_cast<float>(lines.length()));
    each.divide(rest, rest, size);
    each.divide(deviation, deviation, size);
    each.multiply(size, rest, rest);
    each.subtract(deviation, deviation, size);
    each.at_least(deviation, deviation, 0.0F);
    each.sqrt(deviation, deviation);
    each.multiply(deviation, deviation, unit);
    each.multiply(rest, rest, unit);
    each.compare(lines.mask(), rest, CMPMODE::EQ, rest);
    each.select(rest, lines.mask(), rest, 0.0F);
    each.add(centre, centre, rest);
  };
  const auto merge = [&](const Floats& earlier, float share) {
    each.subtract(rest, earlier, centre);
    each.abs(rest, rest);
    // Weighing both keeps an infinity, but would round the mean of a constant group.
    each.compare(lines.mask(), earlier, CMPMODE::EQ, centre);
    each.scale(centre, centre, 1 - share);
    each.add_scaled(centre, earlier, share);
    each.select(centre, lines.mask(), earlier, centre);
    join_lengths(each, {deviation, lines.next(earlier), rest}, {1 - share, share, share * (1 - share)}, unit);
  };
  const auto write_agreed_rstd = [&] {
    const Floats given = rest;
    const Floats difference = unit;
    const Floats explained = size;
    lines.read_entries(kGivenRstd, given);
    each.subtract(difference, deviation, given);
    each.abs(difference, difference);
    each.scale(explained, deviation, t.relative);
    each.shift(explained, explained, t.absolute);
    each.compare(lines.mask(), difference, CMPMODE::LE, explained);
    each.select(deviation, lines.mask(), deviation, given);
    lines.write_entries(kRstd, deviation);
  };
  lines.for_each_tile([&] {
    lines.summarise(measure, merge);
    each.fill(rest, t.root_of_eps);
    join_lengths(each, {deviation, rest}, {1, 1}, unit);
    each.fill(rest, 1.0F);
    each.divide(deviation, rest, deviation);
    each.add(rest, pivot, centre);
    lines.write_entries(kMean, rest);
    if (t.operands[kGivenRstd].number != Number::none) return write_agreed_rstd();
    lines.write_entries(kRstd, deviation);
    lines.for_each_chunk([&] {
      if (!lines.is_resident()) {
        lines.read(kX, values);
        lines.apply(Operation::subtract, values, values, pivot);
      }
      lines.apply(Operation::subtract, values, values, centre);
      lines.apply(Operation::multiply, values, values, deviation);
      if (lines.read_channels(kWeight, spare)) all.multiply(values, values, spare);
      if (lines.read_channels(kBias, spare)) all.add(values, values, spare);
      lines.activate(values, spare);
      lines.write(kY, values);
    });
  });
}

}  // namespace tilewright::ascend::TILEWRIGHT_ARCH
