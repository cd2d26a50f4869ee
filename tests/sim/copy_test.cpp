#include <algorithm>

#include "sim/harness.h"

namespace tilewright::testing {
namespace {

TEST(SimCopy, BurstsOfBlocks) {
  for_random_cases(20, [](Random& random) {
    const DataCopyParams p{random.between(1, 4), random.between(1, 3), random.between(0, 2), random.between(0, 2)};
    Numbers expected(160);
    for (int i = 0; i < p.blockCount * p.blockLen * 8; ++i) {
      const int burst = i / (p.blockLen * 8);
      expected[i + burst * p.dstGap * 8] = 1 + i + burst * p.srcGap * 8;
    }
    const Global<float> x(counting(161));
    const Global<float> y(161);
    expect_silent([&] {
      const LocalTensor<float> in = local<float>(Numbers(160));
      const LocalTensor<float> moved = local<float>(Numbers(160));
      const LocalTensor<float> dense = blank<float>(160);
      DataCopy(in, x[1], p);
      DataCopy(dense, x[1], 160);
      EXPECT_EQ(values_of(in, 160), expected);
      DataCopy(moved, dense, p);
      EXPECT_EQ(values_of(moved, 160), expected);
      DataCopy(y[1], dense, p);
    });
    expected.insert(expected.begin(), 0);
    EXPECT_EQ(y.values(), expected);
  });
}

TEST(SimCopy, PaddedBursts) {
  for_random_cases(60, [](Random& random) {
    const int64_t count = random.between(1, 3);
    const int64_t length = random.between(1, 20);
    const int64_t gap = random.between(0, 3);
    const int64_t local_gap = random.between(0, 1);
    const int64_t left = random.one_in(2) ? 0 : random.between(1, 16);
    const int64_t right = random.one_in(2) ? 0 : random.between(1, 16);
    const bool has_value = random.one_in(2);
    const bool is_old = random.one_in(3);
    const int64_t whole = (left + length + right + 15) / 16 * 16;
    const Global<int16_t> x(counting(80, 1));
    const Global<int16_t> y(80);
    Numbers expected(256);
    Numbers written(80);
    for (int64_t burst = 0; burst < count; ++burst) {
      const int64_t first = 1 + burst * (length + gap);
      const auto padded = expected.begin() + burst * (whole + 16 * local_gap);
      std::fill_n(padded, whole, left + right == 0 ? first : has_value ? -1 : -2);
      std::iota(padded + left, padded + left + length, first);
      std::copy_n(expected.begin() + burst * ((length + 15) / 16 + local_gap) * 16, length,
                  written.begin() + first - 1);
    }
    expect_silent([&] {
      const LocalTensor<int16_t> ub = local<int16_t>(Numbers(256));
      SetPadValue<int16_t>(-2);
      is_old ? DataCopyPad(ub, x[0], {count, length * 2, gap * 2, local_gap}, {has_value, left, right, 0xFFFF})
             : DataCopyPad(ub, x[0], {count, length * 2, gap * 2, local_gap, 0}, {has_value, left, right, -1});
      EXPECT_EQ(values_of(ub, 256), expected);
      is_old ? DataCopyPad(y[0], ub, {count, length * 2, local_gap, gap * 2})
             : DataCopyPad(y[0], ub, {count, length * 2, local_gap, gap * 2, 0});
    });
    EXPECT_EQ(y.values(), written);
  });
}

TEST(SimCopy, AtomicsFromEveryCore) {
  const Global<float> y(24);
  expect_silent(
      [&] {
        if (GetBlockIdx() == 0) {
          InitGlobalMemory(y[0], 16, 2);
          InitOutput(y[16], 8, 100);
        }
        SyncAll();
        const LocalTensor<float> mine = local<float>(Numbers(8, GetBlockIdx() + 1));
        SetAtomicAdd<float>();
        DataCopy(y[0], mine, 8);
        SetAtomicMax<float>();
        DataCopy(y[8], mine, 8);
        SetAtomicMin<float>();
        DataCopyPad(y[16], mine, {1, 4, 0, 0, 0});
        DisableDmaAtomic();
      },
      {.blocks = 4});
  EXPECT_EQ(Numbers({y.data()[7], y.data()[8], y.data()[16], y.data()[17]}), Numbers({12, 4, 1, 100}));
}

TEST(SimTensors, ViewsSizesAndAddresses) {
  const Global<int32_t> x(counting(16));
  const Global<uint64_t> list({16, 0, 0, 0});
  list.data()[3] = reinterpret_cast<uintptr_t>(x.data());
  expect_silent([&] {
    GlobalTensor<int32_t> gm;
    gm.SetGlobalBuffer(ListTensorDesc(list.data()).GetDataPtr<int32_t>(1), 16);
    gm.SetL2CacheHint(CacheMode::CACHE_MODE_DISABLE);
    EXPECT_EQ(std::tuple(gm[4].GetSize(), gm[4].GetPhyAddr(1), gm[4].GetValue(2)),
              std::tuple(12U, x.data() + 5, 6));
    EXPECT_EQ(gm.ReinterpretCast<int16_t>()(6), 3);

    TPipe pipe;
    TBuf<> first;
    TBuf<> second;
    pipe.InitBuffer(first, 33);
    pipe.InitBuffer(second, 128);
    LocalTensor<int32_t> tensor = second.GetWithOffset<int32_t>(8, 32);
    EXPECT_EQ(tensor.GetPhyAddr() - first.Get<half>().GetPhyAddr(), 96U);
    EXPECT_EQ(std::tuple(first.Get<half>().GetSize(), first.Get<half>(3).GetLength(),
                         tensor.ReinterpretCast<half>()[2].GetSize()),
              std::tuple(32U, 6U, 14U));
    tensor.SetSize(2);
    EXPECT_EQ(std::pair(tensor.GetSize(), tensor.GetPosition()),
              std::pair(2U, static_cast<int>(TPosition::VECCALC)));
    // Neither of these ways to write is seen as it happens, yet what they write is not junk.
    for (int i = 0; i < 4; ++i) tensor(i) = i + 20;
    std::iota(reinterpret_cast<int32_t*>(tensor.GetPhyAddr(4)), reinterpret_cast<int32_t*>(tensor.GetPhyAddr(8)),
              24);
    DataCopy(gm[8], LocalTensor<int32_t>(TPosition::VECCALC, 96, 8), 8);

    LocalMemAllocator<Hardware::UB> allocator;
    allocator.Alloc<float, 3>();
    EXPECT_EQ(allocator.Alloc<half>(20).GetSize(), 20U);
    EXPECT_EQ(allocator.GetCurAddr(), 96U);
  });
  EXPECT_EQ(Numbers(x.data() + 8, x.data() + 16), counting(8, 20));
}

TEST(SimQueues, CountsAndPools) {
  expect_silent([] {
    TPipe pipe;
    TBufPool<TPosition::VECCALC> outer;
    TBufPool<TPosition::VECCALC> inner;
    TBufPool<TPosition::VECCALC> shared;
    TQue<TPosition::VECIN, 1> queue;
    TQue<TPosition::VECIN, 0> in_place;
    TBuf<> alias;
    pipe.InitBufPool(outer, 256);
    outer.InitBuffer(in_place, 2, 32);
    outer.InitBufPool(inner, 128);
    outer.InitBufPool(shared, 64, inner);
    inner.InitBuffer(queue, 2, 64);
    shared.InitBuffer(alias, 64);
    const auto counts = [&] {
      return std::tuple(queue.GetTensorCountInQue(), queue.HasTensorInQue(), queue.VacantInQue(),
                        queue.HasIdleBuffer());
    };
    const LocalTensor<float> first = queue.AllocTensor<float>();
    EXPECT_EQ(first.GetPhyAddr(), alias.Get<float>().GetPhyAddr());
    EXPECT_EQ(counts(), std::tuple(0, false, true, true));
    queue.EnQue(first);
    const LocalTensor<float> second = queue.AllocTensor<float>();
    EXPECT_EQ(counts(), std::tuple(1, true, false, false));
    queue.FreeTensor(queue.DeQue<float>());
    queue.FreeTensor(second);
    queue.FreeAllEvent();

    std::array<LocalTensor<float>, 2> held;
    for (LocalTensor<float>& tensor : held) {
      in_place.AllocTensor(tensor);
      in_place.EnQue(tensor);
    }
    in_place.DeQue(held[1]);
    in_place.DeQue(held[0]);
    EXPECT_EQ(held[1].GetPhyAddr() - held[0].GetPhyAddr(), 32U);
    for (const LocalTensor<float>& tensor : held) in_place.FreeTensor(tensor);

    inner.Reset();
    inner.InitBuffer(alias, 128);
    EXPECT_EQ(pipe.AllocEventID<HardEvent::V_S>(), 0);
    EXPECT_EQ(std::pair(pipe.FetchEventID<HardEvent::V_S>(), pipe.FetchEventID(HardEvent::S_V)),
              (std::pair<TEventID, TEventID>(1, 0)));
    pipe.Destroy();
    pipe.InitBuffer(alias, 192 << 10);
  });
}

}  // namespace
}  // namespace tilewright::testing
