#include "machine/chip.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace tilewright::sim {
namespace {

// The first of each architecture is its default.
constexpr std::array kChips{
    Chip{"910B2", Arch::a910b, 24, 1800},     Chip{"910B1", Arch::a910b, 24, 1850},
    Chip{"910B3", Arch::a910b, 20, 1800},     Chip{"910B4", Arch::a910b, 20, 1500},
    Chip{"950PR_9589", Arch::a950, 32, 1650}, Chip{"950PR_9579", Arch::a950, 28, 1650},
    Chip{"950PR_9599", Arch::a950, 36, 1800},
};

struct MemoryFacts {
  const char* name;
  int64_t kib_910b;
  int64_t kib_950;
  int64_t alignment;
};

constexpr std::array<MemoryFacts, kMemories> kMemoryFacts{{
    {"GM", 0, 0, 1},
    {"UB", 192, 248, 32},
    {"L1", 512, 512, 32},
    {"L0A", 64, 64, 512},
    {"L0B", 64, 64, 512},
    {"L0C", 128, 256, 64},
    {"BT", 1, 4, 64},
    {"FB", 2, 4, 64},
}};

const MemoryFacts& facts_of(Hardware memory) { return kMemoryFacts.at(static_cast<std::size_t>(memory)); }

}  // namespace

int64_t Chip::capacity(Hardware memory) const {
  return (is_950() ? facts_of(memory).kib_950 : facts_of(memory).kib_910b) << 10;
}
double Chip::global_bytes_per_cycle() const { return 1.6e6 / megahertz; }
double Chip::core_bytes_per_cycle(bool is_cube) const { return !is_950() ? 32 : is_cube ? 31 : 16; }
double Chip::operand_bytes_per_cycle(Hardware memory) const {
  return !is_950() && memory == Hardware::L0A ? 512 : 256;
}

const Chip& choose_chip(std::string_view names, Arch arch) {
  const Chip* chosen = std::ranges::find(kChips, arch, &Chip::arch);
  while (!names.empty()) {
    std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + 1));
    if (name.starts_with("Ascend")) name.remove_prefix(6);
    const Chip* const found = std::ranges::find(kChips, name, &Chip::name);
    if (found == kChips.end()) {
      std::string message = "the chip is '" + std::string(name) + "', but must be one of";
      for (const Chip& chip : kChips) message.append(" ").append(chip.name);
      throw std::invalid_argument(message);
    }
    if (found->arch == arch) chosen = found;
  }
  return *chosen;
}

const char* name_of(Hardware memory) { return facts_of(memory).name; }
int64_t alignment_of(Hardware memory) { return facts_of(memory).alignment; }

const char* name_of(TPosition position) {
  constexpr std::array kNames{"GM",  "A1",    "A2",     "B1",      "B2",   "C1",        "C2", "CO1",
                              "CO2", "VECIN", "VECOUT", "VECCALC", "TSCM", "C2PIPE2GM", "MAX"};
  return kNames.at(static_cast<std::size_t>(position));
}

const char* name_of(pipe_t pipe) {
  constexpr std::array kNames{"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX", "ALL"};
  return kNames.at(pipe);
}

}  // namespace tilewright::sim
