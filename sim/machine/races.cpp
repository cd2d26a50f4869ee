#include "machine/races.h"

#include "machine/launch.h"

namespace tilewright::sim {
namespace {

constexpr int64_t kLine = GlobalMemory::kCacheLine;

/// Two uses of the same bytes, of which at least one changes them.
class Conflict {
 public:
  Conflict(Instruction& instruction, const Port& port, const Use& first, const Use& second, Span bytes)
      : instruction_(instruction),
        core_(instruction.core),
        port_(port),
        first_(first),
        second_(second),
        bytes_(bytes) {}

  void judge() const {
    first_.core == second_.core ? judge_in_core() : judge_across_cores();
    if (port_.local == nullptr && first_.access != Access::read) judge_cache();
  }

 private:
  const Clock& known() const { return core_.pipes[second_.pipe].known; }
  bool has_auto_sync() const { return !core_.identity.is_cube && core_.launch.auto_sync(second_.site); }

  std::string hazard() const {
    return text(second_.access == Access::read ? "read" : "write", " after ",
                first_.access == Access::read ? "read" : "write");
  }

  std::string flag_cure() const {
    const std::string event = text("<HardEvent::", name_of(first_.pipe), "_", name_of(second_.pipe), ">");
    return text("SetFlag", event, " after the first and WaitFlag", event,
                " before the second, or a queue that does so");
  }

  void judge_in_core() const {
    if (known().own[first_.pipe] >= first_.number) return;
    if (first_.pipe == second_.pipe) {
      judge_in_pipe();
    } else if (first_.pipe == PIPE_S && known().own[kProgram] >= first_.number) {
      if (first_.access != Access::read && !has_auto_sync())
        report(warning(Fault::race_in_a_core, "a scalar write with no flag"), flag_cure());
    } else if (second_.pipe == PIPE_S && has_auto_sync()) {
      // The flag that the compiler adds.
      core_.pipes[PIPE_S].known.join(core_.completion(first_.pipe));
    } else {
      report(error(Fault::race_in_a_core, hazard() + " with no ordering"), flag_cure());
    }
  }

  void judge_in_pipe() const {
    const pipe_t pipe = first_.pipe;
    if (pipe == PIPE_S || pipe == PIPE_M || (pipe == PIPE_V && (core_.chip().is_950() || has_auto_sync()))) return;
    report(error(Fault::race_in_a_core, hazard() + " in one pipe, with no barrier"),
           text("PipeBarrier<PIPE_", name_of(pipe), "> between the two"));
  }

  void judge_across_cores() const {
    if (known().of_other(first_.core, first_.pipe == PIPE_S ? kProgram : first_.pipe) >= first_.number) return;
    const bool is_spill =
        port_.local == nullptr && bytes_.size() < kBlock && first_.pipe != PIPE_S && second_.pipe != PIPE_S;
    report(error(Fault::race_across_cores, hazard() + " with no ordering"),
           text(is_spill ? "DataCopyPad, if a copy of whole blocks spills into a neighbour's range; else " : "",
                "SyncAll between the two, or CrossCoreSetFlag on PIPE_", name_of(first_.pipe),
                " after the first and CrossCoreWaitFlag before the second"));
  }

  void judge_cache() const {
    if (first_.pipe == PIPE_S && second_.pipe == PIPE_S && first_.core == second_.core) return;
    const int64_t line = (port_.base() + bytes_.begin) / kLine;
    const auto dirty = core_.launch.global.dirty_lines.find(line);
    const auto cached = core_.cached_lines.find(line);
    const auto kind = warning(first_.core == second_.core ? Fault::race_in_a_core : Fault::race_across_cores,
                              "a missing cache flush");
    if (first_.pipe == PIPE_S && dirty != core_.launch.global.dirty_lines.end() &&
        dirty->second.contains(first_.core)) {
      report(kind, "DataCacheCleanAndInvalid after the first, which is still in the scalar cache");
    } else if (second_.pipe == PIPE_S && cached != core_.cached_lines.end() && cached->second < first_.number) {
      report(kind, "DataCacheCleanAndInvalid before the second, whose scalar cache has the line from before");
    }
  }

  void report(const Findings::Kind& kind, const std::string& cure) const {
    const auto told = [](const Use& use) {
      const char* const verb = use.access == Access::read    ? " reads"
                               : use.access == Access::write ? " writes"
                                                             : " updates";
      return text("PIPE_", name_of(use.pipe), " of ", core_name(use.core), verb, " in ", call_at(use.site));
    };
    core_.launch.findings.add(kind, second_.site.where, first_.site.where, [&] {
      return text(core_.launch.options.name, ": ", instruction_.describe(port_, bytes_), "\nfirst:  ", told(first_),
                  "\nsecond: ", told(second_), "\ncure: ", cure);
    });
  }

  Instruction& instruction_;
  Core& core_;
  const Port& port_;
  const Use& first_;
  const Use& second_;
  Span bytes_;
};

void note_scalar_cache(Instruction& instruction, Access access, int64_t address) {
  Core& core = instruction.core;
  core.cached_lines.try_emplace(address / kLine, instruction.number);
  if (access == Access::read) return;
  auto& writers = core.launch.global.dirty_lines[address / kLine];
  for (const auto& [writer, site] : writers) {
    if (writer == core.id) continue;
    instruction.report(warning(Fault::race_across_cores, "scalar GM writes share a cache line"),
                       text("with ", call_at(site), " on ", core_name(writer),
                            "\ncure: give each core whole lines of ", kLine, " bytes, or write with DataCopyPad"));
    break;
  }
  writers.try_emplace(core.id, instruction.site);
}

void note_global(Instruction& instruction, const Port& port, Access access, int64_t address) {
  Core& core = instruction.core;
  GlobalMemory& global = core.launch.global;
  if (instruction.pipe == PIPE_S) note_scalar_cache(instruction, access, address);
  if (access != Access::read) ++global.writes;
  if (!port.allocation) return;
  GlobalMemory::Allocation& allocation = global.allocations[port.base() + port.allocation->begin];
  allocation.is_read |= access == Access::read;
  if (access == Access::write && port.place.end >= 0) {
    const int64_t origin = port.base() - port.place.offset;
    allocation.outputs.try_emplace(
        origin,
        std::min(origin + std::min(port.place.end, port.allocation->size()), port.base() + port.allocation->end),
        instruction.site);
  }
}

}  // namespace

void record_accesses(Instruction& instruction, const Port& port, Access access, const std::vector<Span>& spans) {
  Shadow& shadow = port.local != nullptr ? port.local->shadow : instruction.core.launch.global.shadow;
  const Use use{instruction.site, instruction.number, instruction.core.id, instruction.pipe, access};
  const int64_t base = port.base();
  const Shadow::Conflict judge = [&](const Use& earlier, Span bytes) {
    Conflict(instruction, port, earlier, use, {bytes.begin - base, bytes.end - base}).judge();
  };
  for (const Span& span : spans) shadow.add({base + span.begin, base + span.end}, use, judge);
  if (port.local == nullptr) note_global(instruction, port, access, base + spans.front().begin);
  instruction.core.launch.note_access(instruction.core, base + spans.front().begin,
                                      port.local == nullptr && access == Access::read);
}

}  // namespace tilewright::sim
