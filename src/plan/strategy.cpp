#include "plan/strategy.h"

#include "core/fail.h"

namespace tilewright {

std::size_t choose_strategy(std::string_view op, std::span<const Explanation::Candidate> candidates,
                            std::string_view forced) {
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Explanation::Candidate& candidate = candidates[index];
    if (forced.empty() ? !candidate.reason.empty() : candidate.name != forced) continue;
    if (!candidate.applies) unsupported(op, "strategy '", forced, "' does not apply: ", candidate.reason);
    return index;
  }
  if (forced.empty()) unsupported(op, "no strategy of this back end takes these arguments");
  fail(op, "strategy is '", forced, "', but must be one of ",
       join(candidates, [](const Explanation::Candidate& candidate) { return candidate.name; }));
}

}  // namespace tilewright
