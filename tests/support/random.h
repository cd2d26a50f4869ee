#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>

#include "tilewright/dims.h"
#include "tilewright/dtype.h"

namespace tilewright::testing {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  /// Both ends included.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(std::int64_t cases) { return between(1, cases) == 1; }
  double normal() { return normal_(engine_); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  Dims permutation(std::size_t size);
  /// Lengths on and around the sizes of vectors and tiles, with at most that many elements in all.
  Dims shape(std::size_t rank, std::int64_t max_elements);

 private:
  std::mt19937_64 engine_;
  std::normal_distribution<double> normal_;
};

/// Runs `body` with that many seeds, and stops at the first failure, which says how to replay it.
/// TILEWRIGHT_TEST_SEED runs one seed alone; TILEWRIGHT_TEST_SCALE multiplies their number.
void for_random_cases(int cases, const std::function<void(Random&)>& body);

/// Divides the numbers of cases, down to a few, for a back end that is slow.
void set_case_divisor(int divisor);

inline DType random_float(Random& random) {
  return random.pick({DType::f32, DType::f32, DType::f16, DType::bf16, DType::f64});
}

}  // namespace tilewright::testing
