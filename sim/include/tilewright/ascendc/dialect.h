// What the compiler's flags choose: the architecture, and whether it synchronises automatically.
#pragma once

#include <concepts>
#include <type_traits>

#include "tilewright/sim/calls.h"

// NOLINTBEGIN(bugprone-macro-parentheses): these macros take names and types.

#ifndef __NPU_ARCH__
#if defined(__CCE_AICORE__) && __CCE_AICORE__ == 310
#define __NPU_ARCH__ 3510
#else
#define __NPU_ARCH__ 2201
#endif
#endif

#if __NPU_ARCH__ != 2201 && __NPU_ARCH__ != 3510
#error "__NPU_ARCH__ must be 2201 (Ascend 910B) or 3510 (Ascend 950)"
#endif

#ifndef __CCE_AICORE__
#if __NPU_ARCH__ == 2201
#define __CCE_AICORE__ 220
#else
#define __CCE_AICORE__ 310
#endif
#endif

#ifndef TILEWRIGHT_SIM_AUTO_SYNC
#define TILEWRIGHT_SIM_AUTO_SYNC 1
#endif

// Each dialect has an inline namespace of its own, so that several can live in one program.
#define TILEWRIGHT_PASTE(arch, sync) arch_##arch##_sync_##sync
#define TILEWRIGHT_DIALECT_OF(arch, sync) TILEWRIGHT_PASTE(arch, sync)
#define TILEWRIGHT_DIALECT TILEWRIGHT_DIALECT_OF(__NPU_ARCH__, TILEWRIGHT_SIM_AUTO_SYNC)

/// The last parameter of every call, which learns the caller's line.
#define TILEWRIGHT_HERE ::tilewright::sim::Here here = std::source_location::current()

// NOLINTEND(bugprone-macro-parentheses)

namespace tilewright::sim {
inline namespace TILEWRIGHT_DIALECT {

inline constexpr Arch kArch = __NPU_ARCH__ == 2201 ? Arch::a910b : Arch::a950;

struct Here {
  constexpr Here(std::source_location caller) : where(caller) {}
  constexpr Site operator()(const char* name) const { return {name, where, kArch, TILEWRIGHT_SIM_AUTO_SYNC != 0}; }

  std::source_location where;
};

}  // namespace TILEWRIGHT_DIALECT

/// An integer parameter, which notices a value that does not fit.
template <class T>
struct Fit {
  template <class Given>
    requires std::is_arithmetic_v<Given> || std::is_enum_v<Given>
  constexpr Fit(Given given, std::source_location where = std::source_location::current())
      : value(static_cast<T>(given)) {
    if (!std::is_constant_evaluated() && static_cast<int64_t>(given) != static_cast<int64_t>(value))
      warn_narrowed(where, static_cast<int64_t>(given), static_cast<int64_t>(value));
  }
  constexpr operator T() const { return value; }

  T value;
};

using U8 = Fit<std::uint8_t>;
using U16 = Fit<std::uint16_t>;
using U32 = Fit<std::uint32_t>;

/// A number of lanes, or two words with a bit for each.
struct Mask {
  template <class Given>
    requires std::is_integral_v<Given> || std::is_enum_v<Given>
  constexpr Mask(Given count) : form(Lanes::Form::first), low(static_cast<uint64_t>(count)) {}
  constexpr Mask(const uint64_t* words) : form(Lanes::Form::bits), low(words[0]), high(words[1]) {}

  constexpr Lanes over(int64_t repeats, bool is_set = true) const {
    return {is_set ? form : Lanes::Form::kept, low, high, repeats};
  }

  Lanes::Form form;
  uint64_t low;
  uint64_t high = 0;
};

constexpr Lanes first(int64_t count, bool is_set = true) {
  return {is_set ? Lanes::Form::count : Lanes::Form::counter, static_cast<uint64_t>(count)};
}

/// A scalar parameter that takes its type from the tensors.
template <class T>
using Like = std::type_identity_t<T>;

}  // namespace tilewright::sim

namespace AscendC {

namespace tw_sim = ::tilewright::sim;

}  // namespace AscendC
