#include "machine/shadow.h"

#include <algorithm>

namespace tilewright::sim {
namespace {

// Cores run one after another, so a pipe's last use is near the end. Without a limit, a table that thousands of
// blocks read would take quadratic time.
constexpr std::ptrdiff_t kFarthestLook = 256;

void remember(std::vector<Use>& uses, const Use& use) {
  const auto last = uses.rbegin() + std::min(std::ssize(uses), kFarthestLook);
  const auto same = std::find_if(uses.rbegin(), last,
                                 [&](const Use& old) { return old.core == use.core && old.pipe == use.pipe; });
  (same == last ? uses.emplace_back() : *same) = use;
}

}  // namespace

Shadow::ByBegin::iterator Shadow::cut(int64_t at) {
  const auto next = histories_.lower_bound(at);
  if (next == histories_.begin() || std::prev(next)->second.end <= at) return next;
  History& spanning = std::prev(next)->second;
  const auto rest = histories_.emplace_hint(next, at, spanning);
  spanning.end = at;
  return rest;
}

void Shadow::add(Span bytes, const Use& use, const Conflict& conflict) {
  cut(bytes.end);
  auto entry = cut(bytes.begin);
  for (int64_t at = bytes.begin; at < bytes.end;) {
    if (entry == histories_.end() || entry->first > at)
      entry = histories_.emplace_hint(
          entry, at, History{entry == histories_.end() ? bytes.end : std::min(entry->first, bytes.end)});
    History& history = entry->second;
    const Span part{at, history.end};
    const auto meet = [&](const Use& earlier) {
      if (earlier.number != use.number) conflict(earlier, part);
    };
    if (history.write) meet(*history.write);
    if (use.access != Access::read) std::ranges::for_each(history.reads, meet);
    if (use.access != Access::update) std::ranges::for_each(history.updates, meet);
    at = history.end;
    if (use.access == Access::write) {
      entry = histories_.erase(entry);
    } else {
      remember(use.access == Access::read ? history.reads : history.updates, use);
      ++entry;
    }
  }
  if (use.access == Access::write) histories_.emplace_hint(entry, bytes.begin, History{bytes.end, use});
}

std::optional<Span> Shadow::first_unwritten(Span within) const {
  auto entry = histories_.upper_bound(within.begin);
  if (entry != histories_.begin()) --entry;
  int64_t at = within.begin;
  for (; entry != histories_.end() && entry->first < within.end && at < within.end; ++entry) {
    if (!entry->second.write && entry->second.updates.empty()) continue;
    if (entry->first > at) return Span{at, entry->first};
    at = std::max(at, entry->second.end);
  }
  return at < within.end ? std::optional(Span{at, within.end}) : std::nullopt;
}

}  // namespace tilewright::sim
