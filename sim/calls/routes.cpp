#include "calls/routes.h"

namespace tilewright::sim {
namespace {

struct Way {
  Hardware from;
  Hardware to;
  Path path;
  std::optional<Arch> only{};
};

constexpr std::array kWays{
    Way{Hardware::GM, Hardware::UB, {Unit::vector, PIPE_MTE2}},
    Way{Hardware::UB, Hardware::GM, {Unit::vector, PIPE_MTE3}},
    Way{Hardware::UB, Hardware::UB, {Unit::vector, PIPE_V}},
    Way{Hardware::UB, Hardware::L1, {Unit::vector, PIPE_MTE3}, Arch::a950},
    Way{Hardware::GM, Hardware::L1, {Unit::cube, PIPE_MTE2}},
    Way{Hardware::GM, Hardware::L0A, {Unit::cube, PIPE_MTE2}, Arch::a910b},
    Way{Hardware::GM, Hardware::L0B, {Unit::cube, PIPE_MTE2}, Arch::a910b},
    Way{Hardware::L1, Hardware::GM, {Unit::cube, PIPE_MTE3}, Arch::a910b},
    Way{Hardware::L1, Hardware::UB, {Unit::cube, PIPE_MTE1}, Arch::a950},
    Way{Hardware::L1, Hardware::L0A, {Unit::cube, PIPE_MTE1}},
    Way{Hardware::L1, Hardware::L0B, {Unit::cube, PIPE_MTE1}},
    Way{Hardware::L1, Hardware::BIAS, {Unit::cube, PIPE_MTE1}},
    Way{Hardware::L1, Hardware::FIXBUF, {Unit::cube, PIPE_FIX}},
    Way{Hardware::L0C, Hardware::GM, {Unit::cube, PIPE_FIX}},
    Way{Hardware::L0C, Hardware::L1, {Unit::cube, PIPE_FIX}},
    Way{Hardware::L0C, Hardware::UB, {Unit::cube, PIPE_FIX}, Arch::a950},
};

void check_has_memory(Core& core, const Site& site, const char* role, const Place& place) {
  if (place.memory() == Hardware::MAX)
    core.fail(error(Fault::queues, "a tensor has no memory"), site,
              text(role, " is used before InitBuffer or SetGlobalBuffer"));
}

}  // namespace

std::optional<Path> path_between(Core& core, const Site& site, const Place& dst, const Place& src) {
  check_has_memory(core, site, "dst", dst);
  check_has_memory(core, site, "src", src);
  for (const Way& way : kWays) {
    if (way.from == src.memory() && way.to == dst.memory() && way.only.value_or(site.arch) == site.arch)
      return way.path;
  }
  core.report(error(Fault::parameters, "the chip has no such route"), site,
              text("it is from ", name_of(src.memory()), " to ", name_of(dst.memory())));
  core.has_skipped_work = true;
  return std::nullopt;
}

bool check_type(Core& core, const Site& site, Element element, Types allowed) {
  if (allowed.has(element.type)) return true;
  core.report(error(Fault::parameters, "the chip does not have the call for this type"), site,
              text("it is ", name_of(element), ", on ", core.chip().name));
  core.has_skipped_work = true;
  return false;
}

bool check_memory(Core& core, const Site& site, const char* role, const Place& place, Hardware memory) {
  check_has_memory(core, site, role, place);
  if (place.memory() == memory) return true;
  core.report(error(Fault::parameters, text(role, " is in the wrong memory")), site,
              text("it is in ", name_of(place.memory()), ", but must be in ", name_of(memory)));
  core.has_skipped_work = true;
  return false;
}

}  // namespace tilewright::sim
