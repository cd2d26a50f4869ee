#include "sim/harness.h"

namespace tilewright::testing {
namespace {

struct Results {
  void add(double value, int64_t index) {
    sum += value;
    if (value > largest) std::tie(largest, largest_at) = std::pair(value, index);
    if (value < smallest) std::tie(smallest, smallest_at) = std::pair(value, index);
  }

  double sum = 0;
  double largest = -1e9;
  double smallest = 1e9;
  int64_t largest_at = -1;
  int64_t smallest_at = -1;
};

struct Problem {
  explicit Problem(Random& random)
      : layout(random, sizeof(float)), values(random_numbers(random, layout.size(), -9, 9)) {}

  /// Of each repeat's lanes, `group` at a time.
  std::vector<Results> in_groups(int64_t group) const {
    std::vector<Results> all(layout.repeats * 64 / group);
    layout.each([&](int64_t r, int64_t i) { all[(r * 64 + i) / group].add(values[layout.at(1, r, i)], i); });
    return all;
  }
  std::pair<double, int64_t> pair_at(int64_t value, int64_t index) const {
    return {dst.GetValue(value), dst.ReinterpretCast<int32_t>().GetValue(index)};
  }

  Layout layout;
  Numbers values;
  LocalTensor<float> src = local<float>(values);
  LocalTensor<float> dst = local<float>(Numbers(256, 77));
  LocalTensor<float> tmp = blank<float>(8);
};

TEST(SimReduce, Everything) {
  for_random_kernels(20, [](Random& random) {
    Problem p(random);
    const Layout& l = p.layout;
    const auto count = static_cast<int32_t>(random.between(1, l.size()));
    Results all;
    for (int32_t i = 0; i < count; ++i) all.add(p.values[i], i);
    ReduceSum(p.dst[1], p.src, p.tmp, count);
    EXPECT_EQ(GetAccVal<float>(), all.sum);
    EXPECT_EQ(values_of(p.dst, 3), Numbers({77, all.sum, 77}));
    ReduceMax(p.dst, p.src, p.tmp, count, true);
    EXPECT_EQ(p.pair_at(0, 1), std::pair(all.largest, all.largest_at));
    ReduceMin(p.dst, p.src, p.tmp, count);
    EXPECT_EQ(p.pair_at(0, 1), std::pair(all.smallest, all.largest_at));

    p.layout.block_stride[1] = 1;
    Results masked;
    l.each([&](int64_t r, int64_t i) { masked.add(p.values[l.at(1, r, i)], r * 64 + i); });
    ReduceSum(p.dst, p.src, p.tmp, l.mask(), l.repeats, l.repeat_stride[1]);
    EXPECT_EQ(p.dst.GetValue(0), masked.sum);
    ReduceMax(p.dst, p.src, p.tmp, l.mask(), l.repeats, l.repeat_stride[1]);
    EXPECT_EQ(p.dst.GetValue(0), masked.largest);
    ReduceMin(p.dst, p.src, p.tmp, l.mask(), l.repeats, l.repeat_stride[1], true);
    EXPECT_EQ(p.pair_at(0, 1), std::pair(masked.smallest, masked.smallest_at));
  });
}

TEST(SimReduce, EachRepeat) {
  using enum ReduceOrder;
  for_random_kernels(20, [](Random& random) {
    const Problem p(random);
    const Layout& l = p.layout;
    const int64_t r = random.between(0, l.repeats - 1);
    const Results expected = p.in_groups(64)[r];
    WholeReduceSum(p.dst, p.src, l.mask(), l.repeats, 3, l.block_stride[1], l.repeat_stride[1]);
    EXPECT_EQ(values_of(p.dst[3 * r], 2), Numbers({expected.sum, 77}));
    WholeReduceMax(p.dst, p.src, l.mask(), l.repeats, 3, l.block_stride[1], l.repeat_stride[1]);
    EXPECT_EQ(p.pair_at(6 * r, 6 * r + 1), std::pair(expected.largest, expected.largest_at));
    WholeReduceMin(p.dst, p.src, l.mask(), l.repeats, 1, l.block_stride[1], l.repeat_stride[1], ORDER_INDEX_VALUE);
    EXPECT_EQ(p.pair_at(2 * r + 1, 2 * r), std::pair(expected.smallest, expected.smallest_at));
    ReduceRepeat<ReduceType::MAX>(p.dst, p.src, l.mask(), l.repeats, 1, l.block_stride[1], l.repeat_stride[1],
                                  ORDER_ONLY_VALUE);
    ReduceRepeat<ReduceType::MAX>(p.dst[9], p.src, l.mask(), l.repeats, 1, l.block_stride[1], l.repeat_stride[1],
                                  ORDER_ONLY_INDEX);
    EXPECT_EQ(p.pair_at(r, 9 + r), std::pair(expected.largest, expected.largest_at));
  });
}

TEST(SimReduce, EachBlockAndPair) {
  for_random_kernels(20, [](Random& random) {
    const Problem p(random);
    const Layout& l = p.layout;
    const auto expect = [&](int64_t group, double Results::* result) {
      Numbers expected(256, 77);
      const std::vector<Results> all = p.in_groups(group);
      const int64_t per_repeat = 64 / group;
      for (int64_t i = 0; i < std::ssize(all); ++i) {
        if (all[i].largest_at >= 0) expected[i / per_repeat * 2 * per_repeat + i % per_repeat] = all[i].*result;
      }
      EXPECT_EQ(values_of(p.dst, 256), expected);
      Duplicate(p.dst, 77, 256);
    };
    BlockReduceSum(p.dst, p.src, l.repeats, l.mask(), 2, l.block_stride[1], l.repeat_stride[1]);
    expect(8, &Results::sum);
    BlockReduceMax(p.dst, p.src, l.repeats, l.mask(), 2, l.block_stride[1], l.repeat_stride[1]);
    expect(8, &Results::largest);
    BlockReduceMin(p.dst, p.src, l.repeats, l.mask(), 2, l.block_stride[1], l.repeat_stride[1]);
    expect(8, &Results::smallest);
    PairReduceSum(p.dst, p.src, l.repeats, l.mask(), 2, l.block_stride[1], l.repeat_stride[1]);
    expect(2, &Results::sum);
  });
}

TEST(SimReduce, TheOrderOfASum) {
  expect_silent([] {
    // In half, 2048 + 1 is 2048.
    Numbers values(512);
    values[0] = 2048;
    values[256] = values[384] = 1;
    const LocalTensor<half> dst = blank<half>(16);
    ReduceSum(dst, local<half>({2048, 0, 1, 1}), dst, 4);
    EXPECT_EQ(dst.GetValue(0), 2050);
    ReduceSum(dst, local<half>(values), dst, 512);
    EXPECT_EQ(dst.GetValue(0), 2048);
    ReduceSum(dst, local<half>(values), dst, 128, 4, 8);
    EXPECT_EQ(dst.GetValue(0), 2050);
  });
}

TEST(SimReduce, AMatrixWithPaddedRows) {
  expect_silent([] {
    const LocalTensor<float> src = local<float>(counting(16));
    const LocalTensor<float> dst = blank<float>(8);
    const std::array<uint32_t, 2> shape{2, 3};
    ReduceSum<float, Pattern::Reduce::AR>(dst, src, shape.data(), true);
    EXPECT_EQ(values_of(dst, 2), Numbers({3, 27}));
    ReduceMax<float, Pattern::Reduce::RA, true>(dst, src, blank<uint8_t>(32), shape.data(), true);
    EXPECT_EQ(values_of(dst, 3), Numbers({8, 9, 10}));
    ReduceMin<float, Pattern::Reduce::AR>(dst, src, shape.data(), true);
    EXPECT_EQ(values_of(dst, 2), Numbers({0, 8}));
  });
}

}  // namespace
}  // namespace tilewright::testing
