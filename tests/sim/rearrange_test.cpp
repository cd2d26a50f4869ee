#include "sim/harness.h"

namespace tilewright::testing {
namespace {

TEST(SimRearrange, BrcbAndBroadcast) {
  expect_silent([] {
    const LocalTensor<float> src = local<float>(counting(16, 1));
    const LocalTensor<float> dst = local<float>(Numbers(256));
    Brcb(dst, src, 2, {2, 16});
    for (int i = 0; i < 256; ++i) ASSERT_EQ(dst.GetValue(i), i % 16 < 8 ? i / 16 + 1 : 0);
    const std::array<uint32_t, 2> to{2, 3};
    BroadCast<float, 2, 1>(dst, src, to.data(), std::array<uint32_t, 2>{2, 1}.data());
    EXPECT_EQ(values_of(dst, 6), Numbers({1, 1, 1, 2, 2, 2}));
    Broadcast<float, 2, 0>(dst, src, to.data(), std::array<uint32_t, 2>{1, 3}.data(), blank<uint8_t>(32));
    EXPECT_EQ(values_of(dst, 6), Numbers({1, 2, 3, 1, 2, 3}));
  });
}

TEST(SimRearrange, Gather) {
  for_random_kernels(10, [](Random& random) {
    Layout layout(random, sizeof(half));
    layout.block_stride[0] = 1;
    const Numbers bytes = random_numbers(random, 384, 0, 99, 2);
    const LocalTensor<half> src = local<half>(counting(110));
    Numbers expected(layout.size());
    const LocalTensor<half> dst = local<half>(expected);
    Gather(dst, src, local<uint32_t>(bytes), 20, layout.mask(), layout.repeats, layout.repeat_stride[0]);
    layout.each([&](int64_t r, int64_t i) { expected[layout.at(0, r, i)] = 10 + bytes[r * 128 + i] / 2; });
    Gather(dst, src, local<uint32_t>(bytes), 0, 130);
    for (int i = 0; i < 130; ++i) expected[i] = bytes[i] / 2;
    EXPECT_EQ(values_of(dst, expected.size()), expected);
  });
}

TEST(SimRearrange, GatherMask) {
  for_random_kernels(30, [](Random& random) {
    const LocalTensor<float> src = local<float>(counting(600));
    const LocalTensor<float> dst = blank<float>(256);
    const LocalTensor<uint32_t> bits = local<uint32_t>(random_numbers(random, 16, 0, INT32_MAX));
    const int64_t pattern = random.between(0, 7);
    const bool counts = random.one_in(2);
    const int64_t lanes = counts ? random.between(1, 100) : 64;
    uint64_t kept = 0;
    pattern == 0 ? GatherMask(dst, src, bits, counts, counts ? lanes : 0, {2, 2, 30, 1}, kept)
                 : GatherMask(dst, src, pattern, counts, counts ? lanes : 0, {2, 2, 30, 0}, kept);
    Numbers expected;
    for (int64_t r = 0; r < 2; ++r) {
      for (int64_t i = 0; i < lanes; ++i) {
        const std::array is_kept{(bits.GetValue(r * 8 + i / 32) >> i % 32 & 1) != 0,
                                 i % 2 == 0,
                                 i % 2 == 1,
                                 i % 4 == 0,
                                 i % 4 == 1,
                                 i % 4 == 2,
                                 i % 4 == 3,
                                 true};
        if (is_kept[pattern]) expected.push_back(r * 240 + i + (i - i % 8));
      }
    }
    EXPECT_EQ(values_of(dst, kept), expected);
  });
}

/// Transposes two matrices of 16 rows, a block wide, which lie side by side.
template <class T>
void check_blocks(bool by_address) {
  constexpr int kWidth = 32 / sizeof(T);
  const LocalTensor<T> src = local<T>(counting(32 * kWidth));
  const LocalTensor<T> dst = blank<T>(32 * kWidth);
  std::array<LocalTensor<T>, 16> to;
  std::array<LocalTensor<T>, 16> from;
  std::array<std::array<uint64_t, 16>, 2> addresses{};
  for (int i = 0; i < 16; ++i) {
    to[i] = dst[i * kWidth];
    from[i] = src[i * 2 * kWidth];
    addresses[0][i] = to[i].GetPhyAddr();
    addresses[1][i] = src.GetPhyAddr(i * 2 * kWidth);
  }
  const TransDataTo5HDParams twice{false, false, 2, 16, 1};
  by_address ? TransDataTo5HD<T>(addresses[0].data(), addresses[1].data(), twice)
             : TransDataTo5HD(to.data(), from.data(), twice);
  for (int i = 0; i < 32 * kWidth; ++i) ASSERT_EQ(dst.GetValue(i), i % 16 * 2 * kWidth + i / 16);
  TransDataTo5HD(to.data(), from.data(), {false, false, 1, 0, 1});
  EXPECT_EQ(dst.GetValue(0), kWidth);
}

TEST(SimRearrange, Transposes) {
  expect_silent([] {
    const LocalTensor<half> tile = local<half>(counting(256));
    Transpose(tile, tile);
    for (int i = 0; i < 256; ++i) ASSERT_EQ(tile.GetValue(i), i % 16 * 16 + i / 16);
    for (const bool by_address : {false, true}) {
      check_blocks<half>(by_address);
      check_blocks<float>(by_address);
    }
    Numbers bytes(512);
    for (int i = 0; i < 256; ++i) bytes[i / 16 * 32 + 16 + i % 16] = i;
    const LocalTensor<uint8_t> src = local<uint8_t>(bytes);
    const LocalTensor<uint8_t> dst = local<uint8_t>(Numbers(512, 9));
    std::array<LocalTensor<uint8_t>, 32> lists;
    for (int i = 0; i < 32; ++i) lists[i] = (i < 16 ? dst : src)[i % 16 * 32];
    TransDataTo5HD(lists.data(), &lists[16], {false, true, 1, 0, 0});
    for (int i = 0; i < 512; ++i) ASSERT_EQ(dst.GetValue(i), i % 32 < 16 ? i % 32 * 16 + i / 32 : 9);
  });
}

}  // namespace
}  // namespace tilewright::testing
