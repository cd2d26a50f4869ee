// Launches as programs make them: settings from the environment, findings on standard error, and the exit status.
#include "tilewright/sim/launch.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "acl/acl_base.h"
#include "acl/blocks.h"
#include "acl/device.h"
#include "acl/errors.h"
#include "host/trace.h"

namespace tilewright::sim {
namespace {

std::atomic<bool> has_failed = false;

// The program goes on after an error, so that its own checks still run. This is registered as the library loads,
// and so runs after the program's handlers and destructors.
[[maybe_unused]] const int exit_handler = on_exit(
    [](int status, void* /*unused*/) {
      if (!has_failed || status != 0) return;
      std::cout.flush();
      std::fflush(nullptr);
      std::_Exit(EXIT_FAILURE);
    },
    nullptr);

void print(const std::string& message) { std::fprintf(stderr, "tilewright-sim: %s", message.c_str()); }

template <class Body>
void reporting_failure(const Body& body) {
  try {
    body();
  } catch (const std::exception& error) {
    has_failed = true;
    print(acl::text("error: ", error.what(), "\n"));
  }
}

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<bool> switch_named(const char* name) {
  const std::string value = setting(name);
  if (value == "1" || value == "on") return true;
  if (value == "0" || value == "off") return false;
  if (!value.empty())
    throw std::invalid_argument(acl::text(name, " is '", value, "', but must be 0, 1, off or on"));
  return std::nullopt;
}

std::string first_of_list(std::string_view list) {
  int depth = 0;
  const auto* const end = std::ranges::find_if(list, [&](char letter) {
    depth += letter == '(' || letter == '<' ? 1 : letter == ')' || letter == '>' ? -1 : 0;
    return letter == ',' && depth == 0;
  });
  return {list.begin(), end};
}

}  // namespace

void* allocate_global(std::size_t bytes) {
  const std::size_t size = std::max<std::size_t>(bytes, 1);
  return std::memset(acl::allocate_block(size, acl::Side::simulator), 0, size);
}

void free_global(void* address) {
  if (address != nullptr) reporting_failure([&] { acl::free_block(address, acl::Side::simulator); });
}

Options& launch_options() {
  thread_local Options options;
  return options;
}

void launch(std::string_view name, std::int64_t blocks, void* stream, std::initializer_list<const void*> addresses,
            const std::function<void()>& kernel) {
  reporting_failure([&] {
    acl::check_stream(stream, ACL_ERROR_RT_STREAM_CONTEXT);
    const std::string trace = setting("TILEWRIGHT_SIM_TRACE");
    Options options = launch_options();
    options.name = first_of_list(name);
    options.blocks = blocks;
    options.keeps_events = !trace.empty();
    if (const std::string chips = setting("TILEWRIGHT_SIM_CHIP"); !chips.empty()) options.chips = chips;
    if (const std::optional<bool> on = switch_named("TILEWRIGHT_SIM_AUTO_SYNC")) options.auto_sync = on;
    // A kernel that is handed only known blocks has no honest way to any other memory.
    const auto is_known = [](const void* address) {
      return address != nullptr && acl::block_at(address).has_value();
    };
    options.trusts_other_memory =
        std::ranges::none_of(addresses, is_known) || std::ranges::any_of(addresses, [&](const void* address) {
          return address != nullptr && !is_known(address);
        });
    const bool shows_warnings = switch_named("TILEWRIGHT_SIM_WARNINGS").value_or(true);
    options.on_finding = [&](const Finding& finding) {
      if (finding.severity == Severity::error) has_failed = true;
      if (finding.severity == Severity::error || shows_warnings) print(to_string(finding));
    };
    const bool shows_summary = switch_named("TILEWRIGHT_SIM_SUMMARY").value_or(!trace.empty());

    const Report report = run(kernel, options);
    if (shows_summary) print(options.name + ": " + summary_of(report.timeline));
    if (!trace.empty()) append_trace(trace, options.name, report.timeline);
  });
}

}  // namespace tilewright::sim
