#include <algorithm>

#include "sim/matrices.h"

namespace tilewright::testing {
namespace {

template <class T>
using Sum = std::conditional_t<std::is_integral_v<T>, int32_t, float>;

/// Leaves the factors in L0A as ZZ, and in L0B as ZN.
template <class T>
std::pair<LocalTensor<T>, LocalTensor<T>> load_factors(const Matrices& x, const Global<T>& a, const Global<T>& b) {
  constexpr int kColumns = 32 / sizeof(T);
  constexpr int kSquare = std::max(kColumns, 16);
  constexpr int kFractal = 16 * kColumns;
  const int m = up(x.m, 16);
  const int k = up(x.k, kSquare);
  const int n = up(x.n, kSquare);
  const int panels = up(x.k, kColumns) / kColumns;
  const LocalTensor<T> a1 = in_fractals(a, x.m, x.k, m, k);
  const LocalTensor<T> a2 = blank<T, TPosition::A2>(m * k);
  for (int i = 0; i < m / 16; ++i)
    LoadData(a2[i * panels * kFractal], a1, LoadData2DParams{i, panels, m / 16, 0, 0, false, 0});

  const LocalTensor<T> b2 = blank<T, TPosition::B2>(k * n + kFractal);
  const int across = up(x.n, 16) / 16;
  if constexpr (sizeof(T) == 4) {
    // A square is two fractals side by side, so each strip of 16 rows is a matrix of its own.
    const LocalTensor<T> b1 = blank<T, TPosition::B1>(k * n);
    for (int i = 0; i < k; i += 16)
      DataCopy(b1[i * n], b[i * x.n], Nd2NzParams{1, std::min(16, x.k - i), x.n, 0, x.n, 16, 1, 0});
    hand_over<HardEvent::MTE2_MTE1>();
    for (int i = 0; i < k / 16; ++i)
      LoadDataWithTranspose(b2[i * 16 * n], b1, {i * across, across, 1, 0, across - 1});
  } else {
    const LocalTensor<T> b1 = in_fractals(b, x.k, x.n, k, n);
    for (int i = 0; i < k / kSquare; ++i) {
      if (sizeof(T) == 2)
        LoadData(b2[i * across * kFractal], b1, LoadData2DParams{i, across, k / 16, 0, 0, true, 0});
      if (sizeof(T) == 1) LoadDataWithTranspose(b2[i * across * kFractal], b1, {i, n / 32, k / 32, 1, 0});
      PipeBarrier<PIPE_MTE1>();
    }
  }
  hand_over<HardEvent::MTE1_M>();
  return {a2, b2};
}

template <class T>
void check_product(Random& random) {
  const Matrices x(random);
  const Global<T> a(x.a);
  const Global<T> b(x.b);
  const Global<Sum<T>> bias(counting(48));
  const Global<Sum<T>> c(x.m * x.n);
  const int64_t start = random.between(0, 2);
  const int unit_flag = random.one_in(2) ? 3 : 0;
  expect_silent([&] {
    const LocalTensor<Sum<T>> bias1 = blank<Sum<T>, TPosition::C1>(48);
    const LocalTensor<Sum<T>> bias2 = blank<Sum<T>, TPosition::C2>(48);
    DataCopy(bias1, bias[0], 48);
    hand_over<HardEvent::MTE2_MTE1>();
    DataCopy(bias2, bias1, {1, 3, 0, 0});
    const auto [a2, b2] = load_factors(x, a, b);
    const auto sums = blank<Sum<T>, TPosition::CO1>(up(x.m, 16) * up(x.n, 16));
    start == 1 ? Mmad(sums, a2, b2, bias2, {x.m, x.n, x.k, 0, false, false})
               : Mmad(sums, a2, b2, {x.m, x.n, x.k, 0, true, start == 0});
    Mmad(sums, a2, b2, {x.m, x.n, x.k, unit_flag, false, false});
    if (unit_flag == 0) hand_over<HardEvent::M_FIX>();
    FixpipeParamsV220 params(x.n, x.m, up(x.m, 16), x.n, false);
    params.unitFlag = unit_flag;
    Fixpipe(c[0], sums, params);
  });
  Numbers expected = x.product();
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += expected[i] + (start == 0 ? 0 : i % x.n);
  EXPECT_EQ(c.values(), expected);
}

TEST(SimCube, ProductsOfEveryType) {
  for_random_cases(10, [](Random& random) {
    check_product<half>(random);
    check_product<bfloat16_t>(random);
    check_product<float>(random);
    check_product<int8_t>(random);
  });
}

TEST(SimCube, ARowIsAPlainVector) {
  const Global<half> row(counting(256));
  const Global<half> ones(Numbers(512, 1));
  const Global<half> bias(counting(32));
  const Global<float> c(16);
  expect_silent(
      [&] {
        const LocalTensor<half> a = blank<half, TPosition::A2>(256);
        const LocalTensor<half> b = blank<half, TPosition::B2>(512);
        const LocalTensor<half> bias1 = blank<half, TPosition::C1>(32);
        const LocalTensor<float> bias2 = blank<float, TPosition::C2>(32);
        const LocalTensor<float> sums = blank<float, TPosition::CO1>(256);
        LoadData(a, row[0], LoadData2DParams{0, 1, 1, 0, 0, false, 0});
        LoadData(b, ones[0], LoadData2DParams{1, 2, 1, 0, 0, false, 1});
        DataCopy(bias1, bias[0], 32);
        hand_over<HardEvent::MTE2_MTE1>();
        DataCopy(bias2, bias1, {1, 1, 0, 0});
        hand_over<HardEvent::MTE1_M>();
        Mmad(sums, a, b, bias2, {1, 16, 20, 0, false, false});
        hand_over<HardEvent::M_FIX>();
        Fixpipe(c[0], sums, FixpipeParamsV220(16, 1, 16, 16, false));
      },
      kOnCube);
  EXPECT_EQ(c.values(), counting(16, 190));
}

/// L0C holds `sums` in its first columns, as the bias of a product of zeros.
template <class To, class From, FixpipeConfig kConfig = CFG_ROW_MAJOR>
Numbers written_back(Numbers sums, FixpipeParamsV220 params, const std::vector<uint64_t>& words = {},
                     std::size_t size = 0) {
  using Factor = std::conditional_t<std::is_integral_v<From>, int8_t, half>;
  const Global<To> y(size == 0 ? sums.size() : size);
  if (params.nSize == 0) params.nSize = sums.size();
  sums.resize(32);
  const Global<From> bias(sums);
  const Global<Factor> zeros(1024);
  const Global<uint64_t> scales(32);
  std::ranges::copy(words, scales.data());
  expect_silent([&] {
    const auto a = blank<Factor, TPosition::A2>(512);
    const auto b = blank<Factor, TPosition::B2>(1024);
    const auto bias1 = blank<From, TPosition::C1>(32);
    const auto bias2 = blank<From, TPosition::C2>(32);
    const auto scales1 = blank<uint64_t, TPosition::C1>(32);
    const auto c = blank<From, TPosition::CO1>(512);
    LoadData(a, zeros[0], LoadData2DParams{0, 1, 1, 0, 0, false, 0});
    LoadData(b, zeros[0], LoadData2DParams{0, 2, 1, 0, 0, false, 0});
    DataCopy(bias1, bias[0], 32);
    DataCopy(scales1, scales[0], 32);
    PipeBarrier<PIPE_ALL>();
    DataCopy(bias2, bias1, 32);
    hand_over<HardEvent::MTE1_M>();
    Mmad(c, a, b, bias2, {16, 32, 1, 0, true, false});
    hand_over<HardEvent::M_FIX>();
    words.empty() ? Fixpipe<To, From, kConfig>(y[0], c, params)
                  : Fixpipe<To, From, kConfig>(y[0], c, scales1, params);
  });
  return y.values();
}

TEST(SimCube, WriteBack) {
  const auto one_row = [](QuantMode_t mode, bool relu = false, uint64_t word = 0) {
    return FixpipeParamsV220(0, 1, 16, 32, relu, mode, word);
  };
  // 0.5 with an offset of -3; the low 13 bits of a scale do not count.
  constexpr uint64_t kWord = 0x00007FA03F000000 | 0x1FFF;
  constexpr uint64_t kTwo = 0x40000000;
  EXPECT_EQ((written_back<float, float>({-1, 2}, one_row(NoQuant, true))), Numbers({0, 2}));
  EXPECT_EQ((written_back<half, float>({-2049, 2051}, one_row(F322F16))), Numbers({-2048, 2052}));
  EXPECT_EQ((written_back<bfloat16_t, float>({257, 259}, one_row(F322BF16))), Numbers({256, 260}));
  EXPECT_EQ((written_back<half, int32_t>({-3, 4001, 1e6}, one_row(DEQF16, false, kWord))),
            Numbers({-1.5, 2000, 65504}));
  EXPECT_EQ((written_back<half, int32_t>({3, 3}, one_row(VDEQF16), {kWord, kTwo})), Numbers({1.5, 6}));
  EXPECT_EQ((written_back<int8_t, int32_t>({5, 7, -9, 999}, one_row(REQ8, false, kWord))),
            Numbers({-1, 1, -7, 127}));
  EXPECT_EQ((written_back<int8_t, int32_t>({-9, 9}, one_row(VREQ8, true), {kWord, kTwo})), Numbers({-3, 18}));
  // The clamp to 9 bits comes before the offset, here of -200.
  EXPECT_EQ((written_back<int8_t, int32_t>({160}, one_row(REQ8, false, kTwo | uint64_t{512 - 200} << 37))),
            Numbers({55}));

  const Numbers in_nz = written_back<float, float, CFG_NZ>(counting(32), {32, 2, 16, 6, false}, {}, 80);
  for (int i = 0; i < 80; ++i) ASSERT_EQ(in_nz[i], i % 48 < 32 ? i / 48 * 16 + i % 16 : 0);
  EXPECT_EQ((written_back<float, float>(counting(32), {2, 1, 16, 2, false, NoQuant, 0, 2, 1, 3}, {}, 5)),
            Numbers({0, 1, 0, 16, 17}));
}

TEST(SimCube, WildCountsEnd) {
  const Global<half> x(16);
  const auto kernel = [&] {
    DataCopy(blank<half, TPosition::A1>(16), x[0], Nd2NzParams{4095, 16384, 8, 0, 0, 0, 0, 0});
  };
  EXPECT_NE(text_of(sim::run(kernel)).find("without end"), std::string::npos);
}

TEST(SimCube, SeveralMatricesIntoFractals) {
  const Global<half> x(counting(100, 1));
  const Global<half> y(256);
  expect_silent([&] {
    const LocalTensor<half> l1 = blank<half, TPosition::A1>(256);
    DataCopy(l1, y[0], 256);
    PipeBarrier<PIPE_MTE2>();
    DataCopy(l1, x[0], Nd2NzParams{2, 2, 18, 50, 20, 4, 2, 128});
    hand_over<HardEvent::MTE2_MTE3>();
    DataCopy(y[0], l1, 256);
  });
  Numbers expected(256);
  for (int i = 0; i < 72; ++i) {
    const int matrix = i / 36;
    const int row = i / 18 % 2;
    const int column = i % 18;
    expected[matrix * 128 + column / 16 * 64 + row * 32 + column % 16] = 1 + matrix * 50 + row * 20 + column;
  }
  EXPECT_EQ(y.values(), expected);
}

}  // namespace
}  // namespace tilewright::testing
