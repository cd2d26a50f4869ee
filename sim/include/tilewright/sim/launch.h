// Launches as programs make them. Findings go to standard error, and an error makes the program's exit status 1.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "tilewright/sim/run.h"

namespace tilewright::sim {

void* allocate_global(std::size_t bytes);
void free_global(void* address);

/// What this thread's launches start from. The environment's settings are applied on top.
Options& launch_options();

/// Reads the kernel's name up to the first comma outside brackets. `addresses` are among its arguments.
void launch(std::string_view name, std::int64_t blocks, void* stream, std::initializer_list<const void*> addresses,
            const std::function<void()>& kernel);

/// A kernel's first statement may name its cores.
void declare_cores(Cores cores);

template <class T>
const void* address_in(const T& argument) {
  if constexpr (std::is_convertible_v<T, const void*>) {
    return argument;
  } else {
    // A struct may hold pointers to anything.
    return std::is_class_v<T> ? &argument : nullptr;
  }
}

/// What tilewright-ascendc makes of `kernel<<<blocks, nullptr, stream>>>`.
template <class Kernel>
auto launcher(std::string_view name, Kernel kernel, std::int64_t blocks, const void* /*l2_control*/ = nullptr,
              void* stream = nullptr) {
  return [=](auto... arguments) {
    launch(name, blocks, stream, {address_in(arguments)...}, [&] { kernel(arguments...); });
  };
}

template <class Kernel, class... Arguments>
void launch_listed(std::string_view text, Kernel kernel, std::int64_t blocks, Arguments... arguments) {
  launcher(text, kernel, blocks)(arguments...);
}

}  // namespace tilewright::sim
