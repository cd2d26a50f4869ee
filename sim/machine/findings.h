#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "acl/errors.h"
#include "tilewright/sim/run.h"
#include "tilewright/sim/terms.h"

namespace tilewright::sim {

using acl::text;

/// "kernel.cpp:12".
std::string line_of(const std::source_location& where);
/// "Add at kernel.cpp:12".
std::string call_at(const Site& site);

/// A launch's findings. One that comes again with the same headline and source lines is only counted.
class Findings {
 public:
  explicit Findings(std::function<void(const Finding&)> on_finding) : on_finding_(std::move(on_finding)) {}

  struct Kind {
    Severity severity;
    Fault fault;
    std::string_view headline;
  };

  /// `details` is called only for a new one.
  void add(const Kind& kind, const std::source_location& where, const std::source_location& other,
           const std::function<std::string()>& details);

  std::vector<Finding> take() { return std::move(all_); }

 private:
  using Key = std::tuple<std::string, std::string_view, unsigned, std::string_view, unsigned>;

  std::function<void(const Finding&)> on_finding_;
  std::vector<Finding> all_;
  std::map<Key, std::size_t> places_;
};

constexpr Findings::Kind error(Fault fault, std::string_view headline) {
  return {Severity::error, fault, headline};
}
constexpr Findings::Kind warning(Fault fault, std::string_view headline) {
  return {Severity::warning, fault, headline};
}

}  // namespace tilewright::sim
