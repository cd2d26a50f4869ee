#include <algorithm>
#include <cmath>
#include <numbers>

#include "aclnnop/acl_rfft1d.h"
#include "asdsip.h"
#include "cann_ops_fft.h"
#include "compat/client.h"

namespace tilewright::testing {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

Signal signal_of(const Values& values, bool is_complex) {
  Signal signal(values.size() / (is_complex ? 2 : 1));
  for (std::size_t i = 0; i < signal.size(); ++i)
    signal[i] = is_complex ? Complex(values[2 * i], values[2 * i + 1]) : values[i];
  return signal;
}

Values values_of(const Signal& signal, bool is_complex) {
  Values values;
  for (const Complex cell : signal) {
    values.push_back(cell.real());
    if (is_complex) values.push_back(cell.imag());
  }
  return values;
}

/// By the definition, along one axis, which then has `kept` cells. A `hermitian` axis holds n / 2 + 1 of n.
Signal dft(const Signal& x, Dims& shape, std::size_t axis, std::int64_t n, std::int64_t kept, int sign,
           bool hermitian = false) {
  const std::int64_t inner =
      TensorDesc(DType::u8, std::span<const std::int64_t>(shape).subspan(axis + 1)).elements();
  const std::int64_t held = std::exchange(shape[axis], kept);
  Signal y(TensorDesc(DType::u8, shape).elements());
  for (std::int64_t at = 0; at < std::ssize(y); ++at) {
    const auto cell = [&](std::int64_t j) { return x[(at / inner / kept * held + j) * inner + at % inner]; };
    for (std::int64_t j = 0; j < n; ++j) {
      const Complex term = j < held ? cell(j) : hermitian ? std::conj(cell(n - j)) : 0;
      y[at] += term * std::polar(1.0, sign * 2 * std::numbers::pi * (j * (at / inner % kept) % n) / n);
    }
  }
  return y;
}

enum class Kind { c2c, r2c, c2r };

struct Transform {
  Kind kind;
  Dims shape;  ///< Of the full-length side.
  std::size_t first_axis;
  std::size_t last_axis;
  int sign;

  Dims side(Kind halved) const {
    Dims lengths = shape;
    if (kind == halved) lengths[last_axis] = lengths[last_axis] / 2 + 1;
    return lengths;
  }
  Dims input_shape() const { return side(Kind::c2r); }
  Dims output_shape() const { return side(Kind::r2c); }
  aclDataType input_type() const { return kind == Kind::r2c ? ACL_FLOAT : ACL_COMPLEX64; }
  aclDataType output_type() const { return kind == Kind::c2r ? ACL_FLOAT : ACL_COMPLEX64; }

  Values random_input(Random& random) const {
    Values values(TensorDesc(DType::u8, input_shape()).elements() * (kind == Kind::r2c ? 1 : 2));
    for (double& value : values) value = random.between(-64, 64) / 32.0;
    return values;
  }

  Values of(const Values& input) const {
    Signal signal = signal_of(input, kind != Kind::r2c);
    Dims lengths = input_shape();
    for (std::size_t axis = first_axis; axis <= last_axis; ++axis)
      signal = dft(signal, lengths, axis, shape[axis], output_shape()[axis], sign, kind == Kind::c2r);
    return values_of(signal, kind != Kind::c2r);
  }
};

TEST(CannRfft, CutsPadsAndScales) {
  for_random_clients(40, [](Client& client) {
    Random& random = client.random;
    const std::int64_t dim = random.between(-3, 2);
    const std::int64_t n = random.one_in(3) ? -1 : random.between(1, 12);
    const std::int64_t norm = random.between(1, 3);
    Dims shape{3, 8, 5};
    DeviceTensor& x = client.in(ACL_FLOAT, shape);
    const std::int64_t length = n == -1 ? shape[(dim + 3) % 3] : n;
    Values expected =
        values_of(dft(signal_of(x.values(), false), shape, (dim + 3) % 3, length, length / 2 + 1, -1), true);
    for (double& value : expected) value /= norm == 1 ? 1 : norm == 2 ? length : std::sqrt(length);
    shape.push_back(2);
    DeviceTensor& y = client.out(ACL_FLOAT, shape);
    const Args arguments{x, n, dim, norm, y};
    client.check(ACLNN(aclRfft1D), arguments);
    expect_close(y, expected);
    for (const int bad : {0, -2}) Client::expect_refusal(ACLNN(aclRfft1D), with(arguments, 1, bad), "n is");
    Client::expect_refusal(ACLNN(aclRfft1D), with(arguments, 2, 3), "dim is");
    for (const int bad : {0, 4}) Client::expect_refusal(ACLNN(aclRfft1D), with(arguments, 3, bad), "norm is");
  });
}

void check_sip(Client& client) {
  using namespace AsdSip;
  Random& random = client.random;
  const auto axes = static_cast<std::size_t>(random.between(1, 3));
  const bool vertical = axes == 1 && random.one_in(2);
  const Kind kind = random.pick({Kind::c2c, Kind::r2c, Kind::c2r});
  const bool separated = kind == Kind::c2c && axes != 2 && random.one_in(2);
  Dims shape;
  for (std::size_t axis = 0; axis <= axes; ++axis) shape.push_back(random.between(1, axes == 3 ? 5 : 12));
  const Transform transform{kind, shape, vertical ? 0U : 1U, vertical ? 0 : axes, random.pick({-1, 1})};
  const asdFftType type = separated
                              ? ASCEND_FFT_C2C_SEP
                              : std::array{ASCEND_FFT_C2C, ASCEND_FFT_R2C, ASCEND_FFT_C2R}[static_cast<int>(kind)];
  const asdFftDirection direction = transform.sign < 0 ? ASCEND_FFT_FORWARD : ASCEND_FFT_INVERSE;
  const auto batch = static_cast<int32_t>(shape[vertical ? 1 : 0]);

  asdFftHandle handle = nullptr;
  ASSERT_EQ(asdFftCreate(handle), 0);
  ASSERT_EQ(vertical    ? asdFftMakePlan1D(handle, shape[0], type, direction, batch, ASCEND_FFT_VERTICAL)
            : axes == 1 ? asdFftMakePlan1D(handle, shape[1], type, direction, batch)
            : axes == 2 ? asdFftMakePlan2D(handle, shape[1], shape[2], type, direction, batch)
                        : asdFftMakePlan3D(handle, shape[1], shape[2], shape[3], type, direction, batch),
            0);
  asdFftType held{};
  size_t size = 0;
  ASSERT_EQ(asdFftGetType(handle, held), 0);
  EXPECT_EQ(held, type);
  ASSERT_EQ(asdFftGetWorkspaceSize(handle, size), 0);
  ASSERT_EQ(asdFftSetWorkspace(handle, client.memory(size)), 0);
  ASSERT_EQ(asdFftSetStream(handle, nullptr), 0);

  const Values input = transform.random_input(random);
  const Values expected = transform.of(input);
  if (separated) {
    const auto part = [](const Values& pairs, std::size_t which) {
      Values values(pairs.size() / 2);
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = pairs[2 * i + which];
      return values;
    };
    const DeviceTensor& re = client.dense(ACL_FLOAT, shape, part(input, 0));
    const DeviceTensor& im = client.dense(ACL_FLOAT, shape, part(input, 1));
    const DeviceTensor& out_re = random.one_in(2) ? im : client.dense(ACL_FLOAT, shape);
    const DeviceTensor& out_im = client.dense(ACL_FLOAT, shape);
    ASSERT_EQ(asdFftExecC2CSeparated(handle, re.handle, im.handle, out_re.handle, out_im.handle), 0);
    expect_close(out_re, part(expected, 0), std::ranges::max(expected) - std::ranges::min(expected));
    expect_close(out_im, part(expected, 1), std::ranges::max(expected) - std::ranges::min(expected));
  } else {
    const DeviceTensor& x = client.dense(transform.input_type(), transform.input_shape(), input);
    const DeviceTensor& y = client.dense(transform.output_type(), transform.output_shape());
    ASSERT_EQ((std::array{asdFftExecC2C, asdFftExecR2C, asdFftExecC2R}[static_cast<int>(kind)](handle, x.handle,
                                                                                               y.handle)),
              0);
    expect_close(y, expected);
    expect_values(x, input);
  }
  EXPECT_EQ(asdFftSynchronize(handle), 0);
  EXPECT_EQ(asdFftDestroy(handle), 0);
}

TEST(CannSip, TheDirectionAloneSetsTheSign) { for_random_clients(100, check_sip); }

TEST(CannSip, Refusals) {
  using namespace AsdSip;
  for_random_clients(1, [](Client& c) {
    const auto refused = [](int status, const std::string& words) { expect_failure(status, 100000, words); };
    asdFftHandle handle = nullptr;
    size_t size = 0;
    refused(asdFftGetWorkspaceSize(handle, size), "handle is null");
    ASSERT_EQ(asdFftCreate(handle), 0);
    refused(asdFftGetWorkspaceSize(handle, size), "no plan");
    for (const int64_t length : {0, 211, 1 << 28})
      refused(asdFftMakePlan1D(handle, length, ASCEND_FFT_C2C, ASCEND_FFT_FORWARD, 1), "FFT size");
    refused(asdFftMakePlan1D(handle, 8, ASCEND_FFT_C2C, ASCEND_FFT_FORWARD, 0), "batchSize");
    refused(asdFftMakePlan1D(handle, 8, ASCEND_STFT_C2C, ASCEND_FFT_FORWARD, 1), "fftType");
    refused(asdFftMakePlan1D(handle, 8, ASCEND_FFT_C2C, asdFftDirection{}, 1), "direction");
    refused(asdFftMakePlan1D(handle, 8, ASCEND_FFT_C2C, ASCEND_FFT_FORWARD, 1, asdFft1dDimType{}), "dimType");
    refused(asdFftMakePlan2D(handle, 8, 8, ASCEND_FFT_C2C_SEP, ASCEND_FFT_FORWARD, 1), "fftType");
    ASSERT_EQ(asdFftMakePlan1D(handle, 199, ASCEND_FFT_C2C, ASCEND_FFT_FORWARD, 2), 0);
    refused(asdFftMakePlan1D(handle, 8, ASCEND_FFT_C2C, ASCEND_FFT_FORWARD, 2), "already");

    aclTensor* const x = c.dense(ACL_COMPLEX64, {2, 199}).handle;
    refused(asdFftExecC2C(handle, x, x), "asdFftSetWorkspace gave none");
    ASSERT_EQ(asdFftGetWorkspaceSize(handle, size), 0);
    ASSERT_EQ(asdFftSetWorkspace(handle, c.memory(size - 1)), 0);
    refused(asdFftExecC2C(handle, x, x), "overruns");
    ASSERT_EQ(asdFftSetWorkspace(handle, c.memory(size)), 0);
    EXPECT_EQ(asdFftExecC2C(handle, x, x), 0);
    refused(asdFftExecR2C(handle, x, x), "fftType");
    refused(asdFftExecC2C(handle, x, nullptr), "is null");
    refused(asdFftExecC2C(handle, x, c.dense(ACL_FLOAT, {2, 199}).handle), "ACL_COMPLEX64");
    refused(asdFftExecC2C(handle, x, c.dense(ACL_COMPLEX64, {199, 2}).handle), "shape");
    refused(asdFftExecC2C(handle, x, DeviceTensor(ACL_COMPLEX64, {2, 199}, {200, 1}, 0, ACL_FORMAT_ND).handle),
            "dense");
    ASSERT_EQ(asdFftDestroy(handle), 0);
    refused(asdFftDestroy(handle), "not a live");
  });
}

TEST(CannOpsFft, OnHostMemory) {
  for_random_cases(60, [](Random& random) {
    const Kind kind = random.pick({Kind::c2c, Kind::r2c, Kind::c2r});
    const aclfftType type = std::array{ACLFFT_C2C, ACLFFT_R2C, ACLFFT_C2R}[static_cast<int>(kind)];
    const bool planar = kind == Kind::c2c && random.one_in(2);
    const bool vertical = !planar && random.one_in(2);
    const auto batch = static_cast<int>(random.between(1, 4));
    const auto nx = static_cast<int>(random.between(1, 20));
    const int sign = kind == Kind::c2c ? random.pick({-1, 1}) : kind == Kind::r2c ? -1 : 1;
    const Transform transform = planar     ? Transform{kind, {batch, nx, 6}, 1, 2, sign}
                                : vertical ? Transform{kind, {nx, batch}, 0, 0, sign}
                                           : Transform{kind, {batch, nx}, 1, 1, sign};
    const int dim_type = vertical ? ACLFFT_VERTICAL : ACLFFT_HORIZONTAL;
    aclfftHandle plan = nullptr;
    if (random.one_in(2)) {
      ASSERT_EQ(planar ? aclfftPlan2d(&plan, batch, nx, 6, type) : aclfftPlan1d(&plan, nx, type, batch, dim_type),
                ACLFFT_SUCCESS);
    } else {
      size_t size = 1;
      ASSERT_EQ(aclfftCreate(&plan), ACLFFT_SUCCESS);
      ASSERT_EQ(planar ? aclfftMakePlan2d(plan, batch, nx, 6, type, &size)
                       : aclfftMakePlan1d(plan, nx, type, batch, dim_type, &size),
                ACLFFT_SUCCESS);
      EXPECT_EQ(size, 0U);
    }
    ASSERT_EQ(aclfftSetStream(plan, nullptr), ACLFFT_SUCCESS);

    const Values input = transform.random_input(random);
    const Values expected = transform.of(input);
    std::vector<float> x(input.begin(), input.end());
    std::vector<float> apart(expected.size());
    const bool in_place = random.one_in(2);
    if (in_place) x.resize(std::max(x.size(), apart.size()));
    float* const y = in_place ? x.data() : apart.data();
    const auto pairs = [](float* data) { return reinterpret_cast<aclfftComplex*>(data); };
    ASSERT_EQ(kind == Kind::c2c   ? aclfftExecC2C(plan, pairs(x.data()), pairs(y), sign)
              : kind == Kind::r2c ? aclfftExecR2C(plan, x.data(), pairs(y))
                                  : aclfftExecC2R(plan, pairs(x.data()), y),
              ACLFFT_SUCCESS);
    expect_accurate(Values(y, y + expected.size()), expected,
                    std::max(std::ranges::max(expected), -std::ranges::min(expected)), DType::f32);
    EXPECT_EQ(aclfftDestroy(plan), ACLFFT_SUCCESS);
  });
}

TEST(CannOpsFft, Refusals) {
  aclfftHandle plan = nullptr;
  std::array<aclfftComplex, 4> data{};
  std::array<aclfftDoubleComplex, 4> wide{};
  expect_failure(aclfftPlan1d(nullptr, 4, ACLFFT_C2C, 1, 0), 4, "plan is null");
  expect_failure(aclfftPlan1d(&plan, 4, ACLFFT_C2C, 1, 2), 4, "dimType");
  expect_failure(aclfftPlan1d(&plan, 0, ACLFFT_C2C, 1, 0), 8, "positive");
  expect_failure(aclfftPlan2d(&plan, 0, 4, 4, ACLFFT_C2C), 8, "positive");
  expect_failure(aclfftPlan1d(&plan, 4, aclfftType{}, 1, 0), 3, "aclfftType");
  expect_failure(aclfftPlan1d(&plan, 4, ACLFFT_Z2Z, 1, 0), 14, "no device");
  expect_failure(aclfftPlan2d(&plan, 1, 4, 4, ACLFFT_R2C), 14, "no device");
  expect_failure(aclfftPlan3d(&plan, 4, 4, 4, ACLFFT_C2C), 14, "no device");
  ASSERT_EQ(aclfftCreate(&plan), ACLFFT_SUCCESS);
  expect_failure(aclfftMakePlan3d(plan, 4, 4, 4, ACLFFT_C2C, nullptr), 14, "no device");
  expect_failure(aclfftExecC2C(plan, data.data(), data.data(), ACLFFT_FORWARD), 1, "not been made");
  ASSERT_EQ(aclfftMakePlan1d(plan, 4, ACLFFT_C2C, 1, 0, nullptr), ACLFFT_SUCCESS);
  expect_failure(aclfftMakePlan1d(plan, 4, ACLFFT_C2C, 1, 0, nullptr), 4, "already");
  expect_failure(aclfftExecC2C(plan, nullptr, data.data(), ACLFFT_FORWARD), 4, "idata is null");
  expect_failure(aclfftExecC2C(plan, data.data(), data.data(), 0), 4, "direction");
  expect_failure(aclfftExecC2R(plan, data.data(), &data[0].x), 3, "type");
  expect_failure(aclfftExecZ2Z(plan, wide.data(), wide.data(), ACLFFT_FORWARD), 14, "double");
  expect_failure(aclfftExecD2Z(plan, &wide[0].x, wide.data()), 14, "double");
  expect_failure(aclfftExecZ2D(plan, wide.data(), &wide[0].x), 14, "double");
  ASSERT_EQ(aclfftDestroy(plan), ACLFFT_SUCCESS);
  expect_failure(aclfftDestroy(plan), 1, "not a live");
  EXPECT_STREQ(aclfftGetErrorString(ACLFFT_INVALID_SIZE), "invalid size");
}

}  // namespace
}  // namespace tilewright::testing
