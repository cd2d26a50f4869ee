// The copy engines.
#include <algorithm>
#include <cstring>
#include <span>

#include "calls/routes.h"
#include "machine/enter.h"

namespace tilewright::sim {
namespace {

using AscendC::DataCopyMVType;
using AscendC::LoopModeParams;

constexpr int64_t kMostBursts = 4095;
constexpr int64_t kLongestBurst = (1 << 21) - 1;
constexpr int64_t kLongestGlobalStride = (int64_t{1} << 40) - 1;

/// Moves one burst, from and to those offsets.
using Burst = std::function<void(Instruction&, Port& to, int64_t to_offset, Port& from, int64_t from_offset)>;

struct Steps {
  int64_t count;
  int64_t source;  ///< These two are bytes, from start to start.
  int64_t destination;
};

void issue_bursts(Core& core, const Site& site, const Place& dst, const Place& src, Steps steps,
                  const Burst& burst) {
  const std::optional<Path> path = path_between(core, site, dst, src);
  if (!path) return;
  const bool is_out = src.memory() == Hardware::UB && dst.memory() == Hardware::GM;
  const bool is_in = src.memory() == Hardware::GM && dst.memory() == Hardware::UB;
  const auto& mode =
      core.modes.loops[static_cast<std::size_t>(is_out ? DataCopyMVType::UB_TO_OUT : DataCopyMVType::OUT_TO_UB)];
  const bool is_looped = mode && (is_in || is_out);
  const LoopModeParams loops = is_looped ? mode->first : LoopModeParams{1, 1};
  core.issue(path->unit, path->pipe, site, [=, atomic = atomic_of(core)](Instruction& instruction) {
    Port& to = instruction.open("dst", dst);
    Port& from = instruction.open("src", src);
    instruction.set_atomic(to, atomic);
    if (is_looped) instruction.forbid_overlapping_writes();
    for (uint64_t outer = 0; outer < loops.loop2Size; ++outer) {
      for (uint64_t inner = 0; inner < loops.loop1Size; ++inner) {
        const auto to_start = static_cast<int64_t>(outer * loops.loop2DstStride + inner * loops.loop1DstStride);
        const auto from_start = static_cast<int64_t>(outer * loops.loop2SrcStride + inner * loops.loop1SrcStride);
        for (int64_t i = 0; i < steps.count; ++i)
          burst(instruction, to, to_start + i * steps.destination, from, from_start + i * steps.source);
      }
    }
  });
}

void issue_plain(Core& core, const Site& site, const Place& dst, const Place& src, Steps steps, int64_t bytes) {
  issue_bursts(core, site, dst, src, steps,
               [bytes](Instruction& instruction, Port& to, int64_t to_offset, Port& from, int64_t from_offset) {
                 instruction.charge(static_cast<double>(bytes) /
                                    (instruction.pipe == PIPE_V ? kRepeat : assumed::kLocalBytesPerCycle));
                 // Downwards, each block is read before it is overwritten.
                 const int64_t rise = to.base() + to_offset - from.base() - from_offset;
                 if (to.local != nullptr && to.local == from.local && rise > 0 && rise < bytes)
                   instruction.report(
                       error(Fault::parameters, "forbidden overlap: a copy reads what it has written"),
                       instruction.describe(to, {to_offset, to_offset + bytes - rise}));
                 if (to.element().bits == from.element().bits) {
                   instruction.copy(to, to_offset, from, from_offset, bytes);
                   return;
                 }
                 for (int64_t i = 0; i < bytes / 2; ++i) {
                   const Cell cell = instruction.load(from, from_offset / 2 + i);
                   instruction.store(
                       to, to_offset / 4 + i,
                       Cell::from(from_real(to.element(), to_real(from.element(), cell.bits)), cell.undefined));
                 }
               });
}

/// Reports what only the 950 need not ignore.
bool is_empty(Core& core, const Site& site, const Bursts& bursts) {
  if (bursts.count > 0 && bursts.length > 0) return false;
  if (core.chip().is_950())
    core.report(warning(Fault::parameters, "on 950 an empty call is not promised to do nothing"), site);
  return true;
}

bool check_padded(Core& core, const Site& site, const Place& dst, const Place& src, const Bursts& bursts,
                  const Filler& filler) {
  const bool is_in = src.memory() == Hardware::GM;
  const int64_t width = ceil_div(src.element.bits, 8);
  const int64_t longest_local_gap = core.chip().is_950() ? UINT16_MAX : UINT32_MAX;
  if (bursts.length % width != 0)
    core.report(error(Fault::parameters, "blockLen is no multiple of the element's size"), site,
                text("it is ", bursts.length));
  if (width == 8 && filler.has_value && filler.bits != 0)
    core.report(error(Fault::parameters, "paddingValue must be 0 for 64-bit types"), site);
  if (dst.memory() == Hardware::L1) core.check_950(site, "DataCopyPad into L1");
  return core.check_range(site, "blockCount", bursts.count, 0, kMostBursts) &&
         core.check_range(site, "blockLen", bursts.length, 0, kLongestBurst) &&
         core.check_range(site, "srcStride", bursts.source_gap, is_in ? -bursts.length : 0,
                          is_in ? kLongestGlobalStride : longest_local_gap) &&
         core.check_range(site, "dstStride", bursts.destination_gap, 0,
                          is_in ? longest_local_gap : kLongestGlobalStride) &&
         core.check_range(site, "leftPadding", filler.left, 0, kBlock / width) &&
         core.check_range(site, "rightPadding", filler.right, 0, kBlock / width);
}

void copy_nd_axis(Instruction& instruction, Port& to, Port& from, const NdCopy& copy, int axis, int64_t to_index,
                  std::optional<int64_t> from_index) {
  if (axis < 0) {
    instruction.store(to, to_index, from_index ? instruction.load(from, *from_index) : Cell{*copy.constant});
    return;
  }
  const NdLoop& loop = copy.loops[axis];
  for (int64_t i = -loop.left; i < loop.size + loop.right; ++i) {
    const int64_t nearest = std::clamp<int64_t>(i, 0, loop.size - 1);
    const bool is_read = from_index && (i == nearest || !copy.constant);
    copy_nd_axis(instruction, to, from, copy, axis - 1, to_index + (i + loop.left) * loop.destination_stride,
                 is_read ? std::optional(*from_index + nearest * loop.source_stride) : std::nullopt);
  }
}

}  // namespace

void copy_elements(const Site& site, const Place& dst, const Place& src, int64_t count) {
  enter(site, [&](Core& core) {
    const int64_t bytes = count * src.element.bits / 8;
    if (bytes % kBlock != 0)
      core.report(warning(Fault::alignment, "DataCopy drops a remainder"), site,
                  text("of ", bytes, " bytes it copies ", bytes / kBlock * kBlock, "\ncure: DataCopyPad"));
    if (bytes >= kBlock) issue_plain(core, site, dst, src, {1, 0, 0}, bytes / kBlock * kBlock);
  });
}

void copy_blocks(const Site& site, const Place& dst, const Place& src, const Bursts& bursts) {
  enter(site, [&](Core& core) {
    if (is_empty(core, site, bursts) || !core.check_range(site, "blockCount", bursts.count, 1, kMostBursts)) return;
    const int64_t widening = dst.element.bits / src.element.bits;
    if (widening > 1 && dst.memory() != Hardware::BIAS)
      core.fail(error(Fault::parameters, "only a copy into the bias table converts"), site);
    // A burst into a table counts its wider rows.
    const int64_t unit = core.chip().is_950()               ? kBlock
                         : dst.memory() == Hardware::BIAS   ? 64
                         : dst.memory() == Hardware::FIXBUF ? 128
                                                            : kBlock;
    const int64_t bytes = bursts.length * unit;
    issue_plain(
        core, site, dst, src,
        {bursts.count, bytes + bursts.source_gap * kBlock, bytes * widening + bursts.destination_gap * unit},
        bytes);
  });
}

void copy_padded(const Site& site, const Place& dst, const Place& src, const Bursts& bursts, const Filler& filler,
                 bool compact) {
  enter(site, [&](Core& core) {
    if (compact) core.check_950(site, "PaddingMode::Compact");
    if (is_empty(core, site, bursts) || !check_padded(core, site, dst, src, bursts, filler)) return;
    const int64_t length = bursts.length;
    if (dst.memory() == Hardware::GM) {
      issue_plain(core, site, dst, src,
                  {bursts.count, compact ? length : round_up(length, kBlock) + bursts.source_gap * kBlock,
                   length + bursts.destination_gap},
                  length);
      return;
    }
    const int64_t width = ceil_div(dst.element.bits, 8);
    const int64_t source_step = length + bursts.source_gap;
    // A compact copy is one burst, gathered from several pieces.
    const int64_t pieces = compact ? bursts.count : 1;
    const int64_t left = compact ? 0 : filler.left * width;
    const int64_t right = compact ? 0 : filler.right * width;
    const int64_t whole = round_up(left + pieces * length + right, kBlock);
    const std::optional<uint64_t> value = filler.has_value ? filler.bits : core.modes.pad_value;
    issue_bursts(
        core, site, dst, src, {bursts.count / pieces, source_step, whole + bursts.destination_gap * kBlock},
        [=](Instruction& instruction, Port& to, int64_t to_offset, Port& from, int64_t from_offset) {
          for (int64_t piece = 0; piece < pieces; ++piece)
            instruction.copy(to, to_offset + left + piece * length, from, from_offset + piece * source_step,
                             length);
          std::optional<Cell> cell;
          if (left + right == 0 && !(compact && value)) {
            std::memcpy(&cell.emplace().bits, to.data + to_offset, std::min<int64_t>(width, sizeof(uint64_t)));
          } else if (value) {
            cell = {*value};
          }
          instruction.fill(to, to_offset, left, cell);
          instruction.fill(to, to_offset + left + pieces * length, whole - left - pieces * length, cell);
        });
  });
}

void copy_nd(const Site& site, const Place& dst, const Place& src, const NdCopy& copy) {
  constexpr int64_t kLongest = (1 << 20) - 1;
  enter(site, [&](Core& core) {
    core.check_950(site, "N-d copies");
    if (dst.memory() != Hardware::UB) core.fail(error(Fault::parameters, "an N-d copy goes into UB"), site);
    int64_t cells = 1;
    for (const NdLoop& loop : std::span(copy.loops).first(copy.rank)) {
      if (!core.check_range(site, "loopSrcStride", loop.source_stride, 0, kLongestGlobalStride) ||
          !core.check_range(site, "loopDstStride", loop.destination_stride, 0, kLongest) ||
          !core.check_range(site, "loopSize", loop.size, 0, kLongest) || loop.size == 0)
        return;
      cells *= loop.left + loop.size + loop.right;
      if (!core.check_range(site, "the number of elements", cells, 1, core.chip().capacity(Hardware::UB))) return;
    }
    core.issue(Unit::vector, PIPE_MTE2, site, [=](Instruction& instruction) {
      Port& to = instruction.open("dst", dst);
      instruction.forbid_overlapping_writes();
      instruction.read_through_cache();
      copy_nd_axis(instruction, to, instruction.open("src", src), copy, copy.rank - 1, 0, 0);
    });
  });
}

void fill_global(const Site& site, const Place& dst, int64_t count, uint64_t bits) {
  enter(site, [&](Core& core) {
    if (!core.check_range(site, "the count", count, 0, kLongestGlobalStride)) return;
    core.issue(Unit::vector, PIPE_MTE3, site, [=](Instruction& instruction) {
      instruction.fill(instruction.open("dst", dst), 0, count * dst.element.bits / 8, Cell{bits});
    });
    core.drain(PIPE_MTE3, site);
  });
}

void set_pad_value(const Site& site, uint64_t bits) {
  enter(site, [&](Core& core) { core.modes.pad_value = bits; });
}

void set_loop_mode(const Site& site, DataCopyMVType direction, const std::optional<LoopModeParams>& loops) {
  enter(site, [&](Core& core) {
    core.check_950(site, "loop mode");
    auto& mode = core.modes.loops[static_cast<std::size_t>(direction)];
    mode.reset();
    if (!loops) return;
    const auto check = [&](const char* name, uint64_t stride, bool is_local) {
      if (is_local && stride % kBlock != 0)
        core.report(error(Fault::alignment, text(name, " is off its boundary")), site,
                    text("it is ", stride, ", but in UB must be a multiple of 32"));
      return core.check_range(site, name, static_cast<int64_t>(stride), 0,
                              is_local ? kLongestBurst : kLongestGlobalStride);
    };
    const bool is_out = direction == DataCopyMVType::UB_TO_OUT;
    if (core.check_range(site, "loop1Size", loops->loop1Size, 0, kLongestBurst) &&
        core.check_range(site, "loop2Size", loops->loop2Size, 0, kLongestBurst) &&
        check("loop1SrcStride", loops->loop1SrcStride, is_out) &&
        check("loop2SrcStride", loops->loop2SrcStride, is_out) &&
        check("loop1DstStride", loops->loop1DstStride, !is_out) &&
        check("loop2DstStride", loops->loop2DstStride, !is_out))
      mode = {*loops, site};
  });
}

void set_atomic(const Site& site, std::optional<ReduceType> update, Element element) {
  enter(site, [&](Core& core) {
    core.modes.atomic.reset();
    if (update && check_type(core, site, element, kFloats | kSigned | Types{Type::i8}))
      core.modes.atomic = {Atomic{*update, element}, site};
  });
}

}  // namespace tilewright::sim
