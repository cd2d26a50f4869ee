// Lets a test run a few calls as a kernel, with plain vectors going in and coming out.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <numeric>
#include <vector>

#include "support/random.h"
#include "tikicpulib.h"

namespace tilewright::testing {
inline namespace TILEWRIGHT_DIALECT {

using namespace AscendC;
using sim::Fault;
using sim::Severity;
using Numbers = std::vector<double>;

inline Numbers counting(std::size_t size, double first = 0) {
  Numbers values(size);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Multiples of `unit`, which every type of the test holds exactly.
inline Numbers random_numbers(Random& random, std::size_t size, int least, int most, double unit = 1) {
  Numbers values(size);
  for (double& value : values) value = static_cast<double>(random.between(least, most)) * unit;
  return values;
}

/// A block of GmAlloc.
template <class T>
class Global {
 public:
  explicit Global(const Numbers& values)
      : size_(values.size()), data_(static_cast<T*>(GmAlloc(size_ * sizeof(T))), GmFree) {
    for (std::size_t i = 0; i < size_; ++i) data_.get()[i] = static_cast<T>(values[i]);
  }
  explicit Global(std::size_t size) : Global(Numbers(size)) {}

  T* data() const { return data_.get(); }
  Numbers values() const { return {data(), data() + size_}; }

  /// With no declared length.
  GlobalTensor<T> operator[](std::size_t first) const {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(data());
    return tensor[first];
  }

 private:
  std::size_t size_;
  std::unique_ptr<T, void (*)(void*)> data_;
};

// The rest is for use inside a kernel.

template <class T, TPosition kPosition = TPosition::VECCALC>
LocalTensor<T> buffer(std::size_t bytes) {
  TBuf<kPosition> held;
  GetTPipePtr()->InitBuffer(held, bytes);
  return held.template Get<T>();
}

/// Never written.
template <class T, TPosition kPosition = TPosition::VECCALC>
LocalTensor<T> blank(std::size_t size) {
  return buffer<T, kPosition>(size * sizeof(T));
}

template <class T>
LocalTensor<T> local(const Numbers& values) {
  const LocalTensor<T> tensor = blank<T>(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) tensor.SetValue(i, values[i]);
  return tensor;
}

template <class T>
Numbers values_of(const LocalTensor<T>& tensor, std::size_t size) {
  Numbers values(size);
  for (std::size_t i = 0; i < size; ++i) values[i] = static_cast<double>(tensor.GetValue(i));
  return values;
}

template <HardEvent kEvent>
void hand_over() {
  SetFlag<kEvent>(EVENT_ID0);
  WaitFlag<kEvent>(EVENT_ID0);
}

// And this is for outside one.

inline std::string text_of(const sim::Report& report) {
  std::string all;
  for (const sim::Finding& finding : report.findings) all += to_string(finding);
  return all;
}

inline void expect_silent(const std::function<void()>& kernel, const sim::Options& options = {}) {
  EXPECT_EQ(text_of(sim::run(kernel, options)), "");
}

struct Expected {
  Severity severity;
  Fault fault;
  std::vector<std::string> words;  ///< Of the first finding.
};

inline Expected an_error(Fault fault, std::vector<std::string> words) {
  return {Severity::error, fault, std::move(words)};
}
inline Expected a_warning(Fault fault, std::vector<std::string> words) {
  return {Severity::warning, fault, std::move(words)};
}

/// `kernel(true)` has the fault, and `kernel(false)` is its correct twin.
inline void expect_caught(const Expected& expected, const std::function<void(bool faulty)>& kernel,
                          const sim::Options& options = {}) {
  SCOPED_TRACE(expected.words.front());
  expect_silent([&] { kernel(false); }, options);
  const sim::Report report = sim::run([&] { kernel(true); }, options);
  ASSERT_FALSE(report.findings.empty());
  const std::string first = to_string(report.findings.front());
  EXPECT_TRUE(report.findings.front().severity == expected.severity &&
              report.findings.front().fault == expected.fault)
      << first;
  EXPECT_EQ(report.has_errors(), expected.severity == Severity::error) << text_of(report);
  for (const std::string& word : expected.words)
    EXPECT_NE(first.find(word), std::string::npos) << "no '" << word << "' in " << first;
}

/// A call's mask, repeats and strides, with the plain arithmetic of where its lanes are.
struct Layout {
  Layout(Random& random, int element_bytes)
      : per_block(32 / element_bytes), repeats(random.between(1, 3)), is_continuous(random.one_in(2)) {
    first = random.between(1, lanes());
    bits[0] = random.bits() | 1;
    bits[1] = lanes() > 64 ? random.bits() : 0;
    for (std::size_t operand = 0; operand < 3; ++operand) {
      block_stride[operand] = random.between(operand == 0 ? 1 : 0, 2);
      repeat_stride[operand] = operand == 0 ? random.between(16, 17) : random.between(0, 17);
    }
  }

  int64_t lanes() const { return 8 * per_block; }
  /// Enough for any of the three operands.
  std::size_t size() const { return 52 * per_block; }
  bool is_on(int64_t lane) const { return is_continuous ? lane < first : (bits[lane / 64] >> lane % 64 & 1) != 0; }
  sim::Mask mask() const { return is_continuous ? sim::Mask(first) : sim::Mask(bits.data()); }

  int64_t at(std::size_t operand, int64_t repeat, int64_t lane) const {
    return (repeat * repeat_stride[operand] + lane / per_block * block_stride[operand]) * per_block +
           lane % per_block;
  }

  void each(const std::function<void(int64_t repeat, int64_t lane)>& visit) const {
    for (int64_t i = 0; i < repeats * lanes(); ++i) {
      if (is_on(i % lanes())) visit(i / lanes(), i % lanes());
    }
  }

  UnaryRepeatParams unary() const { return {block_stride[0], block_stride[1], repeat_stride[0], repeat_stride[1]}; }
  BinaryRepeatParams binary() const {
    return {block_stride[0],  block_stride[1],  block_stride[2],
            repeat_stride[0], repeat_stride[1], repeat_stride[2]};
  }

  int64_t per_block;
  int64_t repeats;
  bool is_continuous;
  int64_t first;
  std::array<uint64_t, 2> bits{};
  std::array<int64_t, 3> block_stride{};
  std::array<int64_t, 3> repeat_stride{};
};

inline void for_random_kernels(int cases, const std::function<void(Random&)>& kernel) {
  for_random_cases(cases, [&](Random& random) { expect_silent([&] { kernel(random); }); });
}

}  // namespace TILEWRIGHT_DIALECT
}  // namespace tilewright::testing
