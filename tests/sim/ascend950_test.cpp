// What only the 950 has. This file shares a program with the 910B's tests.
#define __NPU_ARCH__ 3510

#include "sim/matrices.h"

namespace tilewright::testing {
namespace {

TEST(Sim950, WiderTypes) {
  expect_silent([] {
    const LocalTensor<bfloat16_t> coarse = local<bfloat16_t>({256, 3});
    Adds(coarse, coarse, 1, 2);
    EXPECT_EQ(values_of(coarse, 2), Numbers({256, 4}));
    const LocalTensor<int8_t> bytes = local<int8_t>(Numbers(300, 100));
    Add(bytes, bytes, bytes, 299);
    EXPECT_EQ(values_of(bytes[298], 2), Numbers({-56, 100}));
    const LocalTensor<int64_t> longs = local<int64_t>({-0x1p40, 7});
    Div(longs, longs, local<int64_t>({2, -2}), 2);
    EXPECT_EQ(values_of(longs, 2), Numbers({-0x1p39, -3}));
    const LocalTensor<uint8_t> bits = blank<uint8_t>(32);
    Compares(bits, longs, -3, CMPMODE::LT, 2);
    EXPECT_EQ(bits.GetValue(0), 1);
    static constexpr DivConfig kExact{DivAlgo::PRECISION_0ULP_FTZ_FALSE};
    const LocalTensor<float> x = local<float>({1, 2, 3});
    Div<float, kExact>(x, x, local<float>({2, 2, 2}), 3);
    const LocalTensor<float> y = local<float>(Numbers(4));
    Scatter(y, x, local<uint32_t>({8, 0, 4}), 4, 3);
    EXPECT_EQ(values_of(y, 4), Numbers({0, 1, 1.5, 0.5}));
  });
}

template <class Small, class Wide>
Numbers through(const Numbers& values, RoundMode mode) {
  const LocalTensor<Wide> wide = local<Wide>(values);
  const LocalTensor<Small> small = buffer<Small>(64);
  Cast(small, wide, mode, values.size());
  Cast(wide, small, RoundMode::CAST_NONE, values.size());
  return values_of(wide, values.size());
}

TEST(Sim950, SmallFloats) {
  using enum RoundMode;
  expect_silent([] {
    EXPECT_EQ((through<fp8_e4m3fn_t, float>({17, 19, -448, 0x1p-9}, CAST_RINT)), Numbers({16, 20, -448, 0x1p-9}));
    EXPECT_TRUE(std::isnan(through<fp8_e4m3fn_t, float>({500}, CAST_RINT)[0]));
    EXPECT_EQ((through<fp8_e5m2_t, float>({9, 11, 1e6}, CAST_RINT)), Numbers({8, 12, INFINITY}));
    EXPECT_EQ((through<hifloat8_t, float>({1.0625, 18}, CAST_ROUND)), Numbers({1.125, 20}));
    EXPECT_EQ((through<fp4x2_e2m1_t, bfloat16_t>({0.5, 2.5, -5, 99}, CAST_RINT)), Numbers({0.5, 2, -4, 6}));
    EXPECT_EQ((through<fp4x2_e1m2_t, bfloat16_t>({0.375, 99}, CAST_FLOOR)), Numbers({0.25, 1.75}));
    EXPECT_EQ((through<bfloat16_t, half>({257}, CAST_CEIL)), Numbers({258}));
    EXPECT_EQ((through<uint8_t, int32_t>({-5, 300}, CAST_NONE)), Numbers({0, 255}));
    EXPECT_EQ((through<double, float>({0.5}, CAST_NONE)), Numbers({0.5}));
  });
}

TEST(Sim950, TheVectorPipeKeepsItsOwnOrderAndItsMode) {
  expect_silent(
      [] {
        const LocalTensor<float> x = blank<float>(128);
        SetMaskCount();
        Duplicate(x, 1, 128);
        Adds(x, x, 1, 70, 1, {});
        SetMaskNorm();
        hand_over<HardEvent::V_S>();
        EXPECT_EQ(values_of(x[69], 2), Numbers({2, 1}));
      },
      {.auto_sync = false});
}

TEST(Sim950, CompactAndLoopedCopies) {
  const Global<float> x(counting(100));
  const Global<float> y(20);
  expect_silent([&] {
    const LocalTensor<float> ub = local<float>(Numbers(64));
    DataCopyPad<float, PaddingMode::Compact>(ub, x[1], {2, 12, 8, 0, 0}, {true, 0, 0, -1});
    EXPECT_EQ(values_of(ub, 9), Numbers({1, 2, 3, 6, 7, 8, -1, -1, 0}));
    DataCopyPad<float, PaddingMode::Compact>(y[0], ub, {3, 8, 0, 4, 0});
    hand_over<HardEvent::MTE3_MTE2>();
    DataCopyPad(ub, x[5], {2, 4, -4, 0, 0}, {});
    EXPECT_EQ(ub.GetValue(8), 5);

    SetLoopModePara({2, 3, 40, 32, 100, 64}, DataCopyMVType::OUT_TO_UB);
    DataCopyPad(ub, x[0], {1, 8, 0, 0, 0}, {});
    ResetLoopModePara(DataCopyMVType::OUT_TO_UB);
    hand_over<HardEvent::MTE2_MTE3>();
    SetLoopModePara({6, 1, 32, 8, 0, 0}, DataCopyMVType::UB_TO_OUT);
    DataCopyPad(y[8], ub, {1, 8, 0, 0, 0});
    ResetLoopModePara(DataCopyMVType::UB_TO_OUT);
  });
  EXPECT_EQ(y.values(), Numbers({1, 2, 0, 3, 6, 0, 7, 8, 0, 1, 10, 11, 25, 26, 35, 36, 50, 51, 60, 61}));
}

TEST(Sim950, NdCopies) {
  const Global<int16_t> x(counting(6, 1));
  expect_silent([&] {
    const LocalTensor<int16_t> ub = blank<int16_t>(32);
    NdDmaDci();
    DataCopy(ub, x[0], NdDmaParams<int16_t, 3>{{{3, 1, 0}, {1, 2, 6}, {2, 3, 2}}});
    EXPECT_EQ(values_of(ub, 12), Numbers({1, 4, 2, 5, 3, 6, 1, 4, 2, 5, 3, 6}));
    const MultiCopyParams<int16_t, 2> padded{{{1, 3}, {1, 4}, {2, 2}, {1, 0}, {1, 1}}, -1};
    DataCopy(ub, x[0], padded);
    EXPECT_EQ(values_of(ub, 12), Numbers({-1, 1, 2, -1, -1, 4, 5, -1, -1, -1, -1, -1}));
    static constexpr NdDmaConfig kEdge{true, 2, 0};
    DataCopy<int16_t, 2, kEdge>(ub, x[0], padded);
    EXPECT_EQ(values_of(ub, 16), Numbers({1, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1, 2, 4, 4, 4, 5}));
  });
}

template <class T>
void check_product(Random& random) {
  using Sum = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
  constexpr int kColumns = 32 / sizeof(T);
  const Matrices x(random);
  const int m = up(x.m, 16);
  const int k = up(x.k, 32);
  const int n = up(x.n, 32);
  const Global<T> a(x.a);
  const Global<T> b(x.b);
  const Global<Sum> by_halves(x.m * x.n);
  const Global<Sum> by_columns(x.m * x.n);
  expect_silent([&] {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    const LocalTensor<Sum> ub = blank<Sum>(m * n);
    if ASCEND_IS_AIV {
      CrossCoreWaitFlag<4, PIPE_MTE3>(1);
      DataCopyPad<Sum, PaddingMode::Compact>(by_halves[GetSubBlockIdx() * x.m / 2 * x.n], ub,
                                             {1, x.m / 2 * x.n * 4, 0, 0, 0});
      return;
    }
    const LocalTensor<T> a2 = blank<T, TPosition::A2>(m * k);
    const LocalTensor<T> b2 = blank<T, TPosition::B2>(k * n);
    const LocalTensor<Sum> sums = blank<Sum, TPosition::CO1>(m * n);
    LoadData(a2, in_fractals(a, x.m, x.k, m, k),
             LoadData2DParamsV2{0, 0, m / 16, k / kColumns, m / 16, m / 16, false, 0});
    LoadData(b2, in_fractals(b, x.k, x.n, k, n),
             LoadData2DParamsV2{0, 0, k / 16, n / kColumns, k / 16, n / 16, true, 0});
    hand_over<HardEvent::MTE1_M>();
    Mmad(sums, a2, b2, {x.m, n, x.k, 0, false, true});
    hand_over<HardEvent::M_FIX>();
    FixpipeParamsC310<> params(x.n, x.m, m, x.n);
    params.dualDstCtl = 1;
    static constexpr FixpipeConfig kToUb{CO2Layout::ROW_MAJOR, true};
    Fixpipe<Sum, Sum, kToUb>(ub, sums, params);
    CrossCoreSetFlag<4, PIPE_FIX>(1);
    CrossCoreSetFlag<4, PIPE_FIX>(17);
    Fixpipe<Sum, Sum, CFG_COLUMN_MAJOR>(by_columns[0], sums,
                                        FixpipeParamsArch3510<CO2Layout::COLUMN_MAJOR>(x.n, x.m, m, x.m));
  });
  const Numbers expected = x.product();
  EXPECT_EQ(by_halves.values(), expected);
  for (int i = 0; i < x.m * x.n; ++i) ASSERT_EQ(by_columns.data()[i % x.n * x.m + i / x.n], expected[i]);
}

TEST(Sim950, ProductsIntoBothVectorCores) {
  for_random_cases(6, [](Random& random) {
    check_product<half>(random);
    check_product<float>(random);
    check_product<int8_t>(random);
  });
}

TEST(Sim950, ThroughL1AndBack) {
  expect_caught(an_error(Fault::race_across_cores,
                         {"L1 bytes 0 to 32", "PIPE_MTE3 of AIV 0 writes", "PIPE_MTE1 of AIC 0 reads"}),
                [](bool faulty) {
                  const LocalTensor<float> l1 = blank<float, TPosition::A1>(8);
                  const LocalTensor<float> back = blank<float>(8);
                  if ASCEND_IS_AIC {
                    CrossCoreWaitFlag<4, PIPE_MTE1>(0);
                    DataCopy(back, l1, 8);
                    CrossCoreSetFlag<4, PIPE_MTE1>(1);
                    return;
                  }
                  DataCopy(l1, local<float>(counting(8)), 8);
                  faulty ? CrossCoreSetFlag<4, PIPE_V>(0) : CrossCoreSetFlag<4, PIPE_MTE3>(0);
                  CrossCoreWaitFlag<4>(1);
                  EXPECT_EQ(values_of(back, 8), counting(8));
                },
                {.cores = KERNEL_TYPE_MIX_AIC_1_1});
}

TEST(Sim950, Faults) {
  const Global<float> x(64);
  expect_caught(an_error(Fault::race_in_a_core, {"read after write"}), [&](bool faulty) {
    const LocalTensor<float> ub = blank<float>(8);
    const MutexID id = AllocMutexID();
    const MutexID other = AllocMutexID();
    Mutex::Lock<PIPE_MTE2>(id);
    DataCopy(ub, x[0], 8);
    Mutex::Unlock<PIPE_MTE2>(id);
    Mutex::Lock<PIPE_V>(faulty ? other : id);
    Abs(ub, ub, 8);
    Mutex::Unlock<PIPE_V>(faulty ? other : id);
    ReleaseMutexID(id);
    EXPECT_EQ(AllocMutexID(), id);
  });
  expect_caught(an_error(Fault::flags, {"still locked"}), [](bool faulty) {
    Mutex::Lock<PIPE_V>(0);
    if (!faulty) Mutex::Unlock<PIPE_V>(0);
  });
  const auto looped = [&](const LoopModeParams& loops, bool resets = true) {
    SetLoopModePara(loops, DataCopyMVType::OUT_TO_UB);
    DataCopy(blank<float>(64), x[0], 8);
    if (resets) ResetLoopModePara(DataCopyMVType::OUT_TO_UB);
  };
  expect_caught(an_error(Fault::alignment, {"loop1DstStride"}),
                [&](bool faulty) { looped({2, 1, 4, faulty ? 48U : 64U}); });
  expect_caught(an_error(Fault::parameters, {"destinations of one copy"}),
                [&](bool faulty) { looped({2, 1, 4, faulty ? 0U : 32U}); });
  expect_caught(a_warning(Fault::data, {"loop mode is still on"}), [&](bool faulty) { looped({1, 1}, !faulty); });
  expect_caught(a_warning(Fault::parameters, {"empty call"}),
                [](bool faulty) { Duplicate(blank<float>(8), 0, faulty ? 0 : 8); });
  expect_caught(an_error(Fault::capacity, {"exceed UB", "253952"}),
                [](bool faulty) { blank<uint8_t>((248 << 10) + (faulty ? 1 : 0)); });
  expect_caught(an_error(Fault::bounds, {"index is out of range"}), [](bool faulty) {
    Scatter(blank<float>(8), local<float>({1}), local<uint32_t>({faulty ? 32.0 : 28.0}), 0, 1);
  });
  expect_caught(
      an_error(Fault::parameters, {"no such route", "L1 to GM"}),
      [&](bool faulty) {
        const LocalTensor<float> l1 = blank<float, TPosition::A1>(8);
        faulty ? DataCopy(x[0], l1, 8) : DataCopy(l1, x[0], 8);
      },
      kOnCube);
}

}  // namespace
}  // namespace tilewright::testing
