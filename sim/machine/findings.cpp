#include "machine/findings.h"

#include <algorithm>
#include <array>

namespace tilewright::sim {

std::string line_of(const std::source_location& where) { return text(where.file_name(), ":", where.line()); }
std::string call_at(const Site& site) { return text(site.name, " at ", line_of(site.where)); }

void Findings::add(const Kind& kind, const std::source_location& where, const std::source_location& other,
                   const std::function<std::string()>& details) {
  // Two lines race once, in however many ways: a call that works in place both reads and writes.
  const bool is_race = kind.severity == Severity::error && other.line() != 0;
  const std::string topic = is_race ? text(static_cast<int>(kind.fault)) : std::string(kind.headline);
  const auto [place, is_new] =
      places_.try_emplace({topic, where.file_name(), where.line(), other.file_name(), other.line()}, all_.size());
  if (!is_new) {
    ++all_[place->second].count;
    return;
  }
  all_.push_back({kind.severity, kind.fault, std::string(kind.headline), details()});
  if (on_finding_) on_finding_(all_.back());
}

bool Report::has_errors() const { return std::ranges::count(findings, Severity::error, &Finding::severity) > 0; }

std::string to_string(const Finding& finding) {
  constexpr std::array kFaults{"race in a core", "race across cores", "flags",  "capacity", "bounds",
                               "alignment",      "parameters",        "queues", "data",     "assertion"};
  std::string all = text(finding.severity == Severity::error ? "error: " : "warning: ",
                         kFaults.at(static_cast<std::size_t>(finding.fault)), ": ", finding.headline, "\n  ");
  for (const char letter : finding.details) all += letter == '\n' ? "\n  " : std::string(1, letter);
  return all + "\n";
}

}  // namespace tilewright::sim
