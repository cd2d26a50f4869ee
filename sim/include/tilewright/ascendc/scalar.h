// Helpers on scalars and types.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "tilewright/ascendc/numbers.h"

// Kernels often define functions of these names themselves. The packs make ours the least specialised, so theirs
// win.
namespace tilewright::sim::builtins {

template <class A, class... B>
  requires(sizeof...(B) == 1)
constexpr std::common_type_t<A, B...> min(const A& a, const B&... b) {
  return std::min<std::common_type_t<A, B...>>(a, b...);
}

template <class A, class... B>
  requires(sizeof...(B) == 1)
constexpr std::common_type_t<A, B...> max(const A& a, const B&... b) {
  return std::max<std::common_type_t<A, B...>>(a, b...);
}

}  // namespace tilewright::sim::builtins

using namespace tilewright::sim::builtins;
// Else abs of a float would be that of an int.
using std::abs;
using std::sqrt;

namespace AscendC {

template <std::integral A, std::integral... B>
  requires(sizeof...(B) == 1)
constexpr std::common_type_t<A, B...> CeilDivision(const A& a, const B&... b) {
  const std::common_type_t<A, B...> divisor(b...);
  return divisor == 0 ? 0 : (a + divisor - 1) / divisor;
}

template <std::integral A, std::integral... B>
constexpr auto Ceil(const A& a, const B&... b) {
  return ::AscendC::CeilDivision<A, B...>(a, b...);
}

template <std::integral A, std::integral... B>
constexpr auto DivCeil(const A& a, const B&... b) {
  return ::AscendC::CeilDivision<A, B...>(a, b...);
}

template <std::integral A, std::integral... B>
constexpr auto AlignUp(const A& a, const B&... b) {
  return (::AscendC::CeilDivision<A, B...>(a, b...) * ... * b);
}

template <class T>
constexpr float ToFloat(const T& value) {
  return static_cast<float>(value);
}
constexpr bfloat16_t ToBfloat16(float value) { return value; }

template <class From, class To, RoundMode kMode>
To ScalarCast(From value) {
  static_assert(std::is_same_v<From, float> && (std::is_same_v<To, half> || std::is_same_v<To, int32_t>),
                "ScalarCast: only float to half or int32_t");
  if constexpr (std::is_same_v<To, half>) {
    return tw_sim::decode(tw_sim::kHalf, tw_sim::encode(tw_sim::kHalf, value, kMode));
  } else {
    return std::isnan(value)
               ? 0
               : static_cast<To>(std::clamp<double>(tw_sim::round_to_whole(value, kMode), INT32_MIN, INT32_MAX));
  }
}

constexpr int64_t ScalarCountLeadingZero(uint64_t value) { return std::countl_zero(value); }

template <int kBit>
constexpr int64_t ScalarGetCountOfValue(uint64_t value) {
  return std::popcount(kBit == 0 ? ~value : value);
}

/// The place of the lowest such bit, or -1.
template <int kBit>
constexpr int64_t ScalarGetSFFValue(uint64_t value) {
  const uint64_t wanted = kBit == 0 ? ~value : value;
  return wanted == 0 ? -1 : std::countr_zero(wanted);
}

template <class A, class B>
struct IsSameType : std::is_same<A, B> {};

template <class T, class... Choices>
constexpr bool SupportType() {
  return (std::is_same_v<T, Choices> || ...);
}

template <bool kFirst, class A, class B>
struct Conditional : std::conditional<kFirst, A, B> {};

namespace Std {

using std::conditional;
using std::conditional_t;
using std::enable_if;
using std::enable_if_t;
using std::false_type;
using std::integral_constant;
using std::is_floating_point;
using std::is_integral;
using std::is_same;
using std::is_same_v;
using std::true_type;
using tw_sim::builtins::max;
using tw_sim::builtins::min;

}  // namespace Std
}  // namespace AscendC
