#include "calls/lanes.h"

#include <algorithm>

#include "machine/enter.h"

namespace tilewright::sim {
namespace {

constexpr int64_t kMostRepeats = 255;
constexpr int64_t kReservedBytes = 8 << 10;
// More than any memory has lanes, so a negative count is caught too.
constexpr int64_t kLargestCount = 1 << 24;

void load_mask(Modes& modes, const Lanes& lanes) {
  using Bits = Modes::LaneBits;
  modes.counter = static_cast<int64_t>(lanes.low);
  modes.mask = lanes.form == Lanes::Form::bits ? Bits(lanes.high) << 64 | Bits(lanes.low)
                                               : ~(Bits().set() << std::min<uint64_t>(lanes.low, kMostLanes));
}

}  // namespace

Walk walk_of(Core& core, const Site& site, const Lanes& lanes, int bits) {
  Modes& modes = core.modes;
  const int64_t per_repeat = std::min<int64_t>(kRepeat * 8 / bits, kMostLanes);
  const auto counted = [&](int64_t count) {
    if (!core.check_range(site, "the count", count, 0, kLargestCount)) count = 0;
    if (count == 0 && core.chip().is_950())
      core.report(warning(Fault::parameters, "on 950 an empty call is not promised to do nothing"), site);
    return Walk{ceil_div(count, per_repeat), per_repeat, Modes::LaneBits().set(), count, true};
  };
  if (lanes.form == Lanes::Form::counter)
    return counted(modes.counts ? modes.counter : static_cast<int64_t>(lanes.low));
  if (lanes.form == Lanes::Form::count) {
    if (!core.chip().is_950()) {
      modes.counts.reset();
      modes.mask.set();
    }
    return counted(static_cast<int64_t>(lanes.low));
  }
  if (lanes.form != Lanes::Form::kept) load_mask(modes, lanes);
  if (modes.counts) return counted(modes.counter);
  const int64_t repeats = core.check_range(site, "repeatTime", lanes.repeats, 0, kMostRepeats) ? lanes.repeats : 0;
  return {repeats, per_repeat, modes.mask, repeats * per_repeat, false};
}

Port& open_in_ub(Instruction& instruction, const char* role, const Place& place, int64_t alignment) {
  if (place.memory() != Hardware::UB && place.memory() != Hardware::MAX)
    instruction.abandon(error(Fault::parameters, text(role, " is in the wrong memory")),
                        text("it is in ", name_of(place.memory()), ", but must be in UB"));
  return instruction.open(role, place, alignment);
}

Port& open_bits(Instruction& instruction, const char* role, Place place) {
  place.element = {Type::other, 1};
  return open_in_ub(instruction, role, place);
}

Stream::Stream(Instruction& instruction, const char* role, const Operand& operand, const Walk& walk)
    : instruction_(instruction), operand_(operand) {
  if (!operand.is_tensor) return;
  port_ = &open_in_ub(instruction, role, operand.place);
  port_->rereads = false;
  const int64_t per_block = kBlock * 8 / element().bits;
  block_shift_ = std::countr_zero(static_cast<uint64_t>(per_block));
  block_step_ = operand.block_stride * per_block;
  repeat_step_ = operand.repeat_stride == Operand::kDense ? walk.lanes : operand.repeat_stride * per_block;
}

void check_overlap(Instruction& instruction, const Stream& dst, const Stream& src, const Walk& walk) {
  if (src.port() == nullptr || src.element().bits != dst.element().bits || dst.element().bits < 8) return;
  const int64_t width = dst.element().bits / 8;
  const int64_t per_block = kBlock / width;
  const auto address = [&](const Stream& stream, int64_t repeat, int64_t lane) {
    return stream.port()->base() + stream.index(repeat, lane) * width;
  };
  for (int64_t repeat = 0; repeat < walk.repeats; ++repeat) {
    if (address(dst, repeat, 0) > address(src, repeat, walk.lanes - 1) ||
        address(src, repeat, 0) > address(dst, repeat, walk.lanes - 1))
      continue;
    for (int64_t written = 0; written < walk.lanes; written += per_block) {
      for (int64_t read = 0; read < walk.lanes; read += per_block) {
        if (read == written || !walk.has(repeat, read) || !walk.has(repeat, written) ||
            address(dst, repeat, written) != address(src, repeat, read))
          continue;
        const int64_t offset = src.index(repeat, read) * width;
        instruction.report(
            error(Fault::parameters, "forbidden overlap: a source is neither the destination nor apart from it"),
            instruction.describe(*src.port(), {offset, offset + kBlock}));
        return;
      }
    }
  }
}

Types movable_types(const Core& core) {
  const Types middle = kFloats | kMiddleIntegers;
  return core.chip().is_950() ? middle | kIntegers | Types{Type::f64, Type::e4m3, Type::e5m2, Type::hif8} : middle;
}

void check_reserved_space(Core& core, const Site& site) {
  if (core.allocations.next[static_cast<std::size_t>(Hardware::UB)] >
      core.chip().capacity(Hardware::UB) - kReservedBytes)
    core.report(warning(Fault::capacity, "reserved UB is both allocated and borrowed"), site,
                "cure: leave the last 8 KiB of UB free");
}

void set_counter_mode(const Site& site, bool on) {
  enter(site, [&](Core& core) { core.modes.counts = on ? std::optional(site) : std::nullopt; });
}

void set_mask(const Site& site, const Lanes& lanes) {
  enter(site, [&](Core& core) { load_mask(core.modes, lanes); });
}

}  // namespace tilewright::sim
