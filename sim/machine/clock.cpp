#include "machine/clock.h"

#include <algorithm>

namespace tilewright::sim {
namespace {

using ByCore = std::map<int64_t, Clock::Slots>;

void raise(Clock::Slots& slots, const Clock::Slots& least) {
  for (std::size_t slot = 0; slot < slots.size(); ++slot) slots[slot] = std::max(slots[slot], least[slot]);
}

bool covers(const ByCore& a, const ByCore& b) {
  return std::ranges::all_of(b, [&](const auto& entry) {
    const auto found = a.find(entry.first);
    return found != a.end() && std::ranges::equal(found->second, entry.second, std::greater_equal{});
  });
}

}  // namespace

void Clock::join(const Clock& other) {
  raise(own, other.own);
  cycle = std::max(cycle, other.cycle);
  if (!other.others || others == other.others) return;
  if (!others || covers(*other.others, *others)) {
    others = other.others;
  } else if (!covers(*others, *other.others)) {
    ByCore merged = *others;
    for (const auto& [core, slots] : *other.others) raise(merged[core], slots);
    others = std::make_shared<const ByCore>(std::move(merged));
  }
}

Clock Clock::sent(int64_t from, int64_t to) const {
  ByCore all = others ? *others : ByCore{};
  raise(all[from], own);
  const Slots receivers = all[to];
  return {receivers, std::make_shared<const ByCore>(std::move(all)), cycle};
}

uint64_t Clock::of_other(int64_t core, int slot) const {
  if (!others) return 0;
  const auto found = others->find(core);
  return found == others->end() ? 0 : found->second[slot];
}

}  // namespace tilewright::sim
