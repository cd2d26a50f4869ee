#include <algorithm>

#include "core/fail.h"
#include "plan/plan_state.h"

namespace tilewright {
namespace {

void add_line(std::string& text, std::string_view label, std::string_view value) {
  constexpr std::size_t kValueColumn = 22;
  text += concat(label, std::string(kValueColumn - std::min(label.size(), kValueColumn - 1), ' '), value, "\n");
}

void add_operands(std::string& text, const Operands& side) {
  for (std::size_t i = 0; i < side.descs.size(); ++i) {
    add_line(text, concat("  ", side.facts[i].name), to_string(side.descs[i]));
  }
}

std::string outcome(const Explanation::Candidate& candidate, std::string_view chosen) {
  if (candidate.name == chosen) return candidate.reason.empty() ? "chosen" : "forced, though " + candidate.reason;
  if (!candidate.applies) return "does not apply: " + candidate.reason;
  return candidate.reason.empty() ? "also applies" : "passed over: " + candidate.reason;
}

}  // namespace

std::string Plan::explain() const {
  constexpr int64_t kKiB = 1024;
  const Target& machine = target();
  std::string text = concat(op(), " on the ", name_of(backend()), " back end\n");
  add_operands(text, state_->signature.inputs());
  add_operands(text, state_->signature.outputs());
  add_line(text, "problem", explanation().problem);
  add_line(text, "target",
           concat(machine.name, ": ", name_of(machine.isa), ", ", machine.cores,
                  machine.cores == 1 ? " core" : " cores", ", caches of ", machine.l1_bytes / kKiB, ", ",
                  machine.l2_bytes / kKiB, " and ", machine.l3_bytes / kKiB, " KiB"));
  add_line(text, "strategy", strategy());
  for (const Explanation::Candidate& candidate : explanation().candidates) {
    add_line(text, concat("  ", candidate.name), outcome(candidate, strategy()));
  }
  if (!explanation().tiling.empty()) text += "tiling\n";
  for (const Explanation::Figure& figure : explanation().tiling) {
    add_line(text, concat("  ", figure.name), join(figure.values, [](int64_t value) { return value; }));
  }
  if (state_->kernel && state_->kernel->table_bytes() > 0)
    add_line(text, "tables", concat(state_->kernel->table_bytes(), " bytes"));
  add_line(text, "workspace", concat(workspace_bytes(), " bytes"));
  return text;
}

}  // namespace tilewright
