// Ordering between cores. Once every sender of a gate has passed it, each receiver gets their joined clock.
#include <algorithm>

#include "machine/enter.h"

namespace tilewright::sim {
namespace {

constexpr int kIds = 16;
constexpr int64_t kLargestCount = 15;
// SyncAll has an inbox and a gate of its own, beyond those that kernels can name.
constexpr int kBarrierId = 2 * kIds;
constexpr int kBarrierMode = -1;
// Those that it takes on a device.
constexpr int kFirstBarrierId = 11;
constexpr int kLastBarrierId = 14;

struct Passage {
  std::array<int64_t, 4> gate;
  int64_t senders;
  std::function<bool(const Core&)> is_receiver;
  int id;  ///< As the receivers know it.
};

void deliver(Core& receiver, const Site& site, int id, Clock clock) {
  Inbox& inbox = receiver.sync.inboxes[id];
  // The counter is safe only if this set is ordered after the wait that made room for it.
  const int64_t room_made_by = inbox.deliveries++ - kLargestCount;
  if (room_made_by >= 0 && (room_made_by >= std::ssize(inbox.waits) ||
                            clock.own[inbox.waits[room_made_by].first] < inbox.waits[room_made_by].second)) {
    receiver.report(
        error(Fault::flags, "a cross-core counter can overflow"), site,
        text("nothing keeps id ", id,
             " from being set more than 15 times ahead of this core's waits\ncure: a flag back from this core"));
  }
  inbox.last_set = site;
  inbox.arrived.push_back(std::move(clock));
}

void pass(Core& core, const Site& site, pipe_t pipe, const Passage& passage) {
  core.submit(pipe, site, [&core, site, pipe, passage] {
    auto& [waiting, last_set] = core.launch.gates[passage.gate];
    last_set = site;
    // As held by no core, so that those of all senders can be joined.
    constexpr int64_t kNobody = -1;
    waiting[core.id].push_back(core.completion(pipe).sent(core.id, kNobody));
    if (std::ssize(waiting) < passage.senders) return true;
    Clock joined;
    for (auto& [sender, clocks] : waiting) {
      joined.join(clocks.front());
      clocks.pop_front();
    }
    std::erase_if(waiting, [](const auto& entry) { return entry.second.empty(); });
    joined.cycle += assumed::kCrossCore;
    for (Core* const receiver : core.launch.resident_cores()) {
      if (passage.is_receiver(*receiver)) deliver(*receiver, site, passage.id, joined.sent(kNobody, receiver->id));
    }
    return true;
  });
}

void receive(Core& core, const Site& site, pipe_t pipe, int id, std::function<std::string()> awaited) {
  const auto attempt = [&core, pipe, id] {
    Inbox& inbox = core.sync.inboxes[id];
    if (inbox.arrived.empty()) return false;
    Clock& known = core.pipes[pipe].known;
    known.join(inbox.arrived.front());
    inbox.arrived.pop_front();
    const uint64_t number = core.launch.next_number();
    // What a pipe does after its wait comes after the wait; the scalar unit's calls tell that by its program's
    // slot.
    if (pipe != PIPE_S) core.pipes[pipe].last = number;
    inbox.waits.emplace_back(pipe == PIPE_S ? kProgram : pipe, number);
    return true;
  };
  core.submit(pipe, site, attempt, std::move(awaited));
}

int64_t count_of(const Core& core, bool cubes) {
  return core.launch.options.blocks * (cubes ? core.launch.cores().cube : core.launch.cores().vector);
}

std::optional<Passage> passage_of(Core& core, const Site& site, int mode, int id) {
  const bool is_cube = core.identity.is_cube;
  const Team* const team = &core.team;
  const int64_t block = core.identity.block / core.identity.sub_blocks;
  const int64_t vectors = core.launch.cores().vector;
  const std::array<int64_t, 4> gate{mode, mode == 0 ? 0 : block, is_cube ? 1 : 0, id};
  const auto in_team = [team](bool cube) {
    return [=](const Core& other) { return &other.team == team && other.identity.is_cube == cube; };
  };
  if (!core.check_range(site, "the flag id", id, 0, (mode == 4 && is_cube ? 2 * kIds : kIds) - 1))
    return std::nullopt;
  if (mode == 0)
    return Passage{gate, count_of(core, is_cube),
                   [=](const Core& other) { return other.identity.is_cube == is_cube; }, id};
  if (mode == 1 && !is_cube) return Passage{gate, vectors, in_team(false), id};
  if (mode == 2) return Passage{gate, is_cube ? 1 : vectors, in_team(!is_cube), id};
  if (mode != 4) {
    core.report(error(Fault::parameters, "this core has no such cross-core mode"), site, text("it is ", mode));
    return std::nullopt;
  }
  core.check_950(site, "cross-core mode 4");
  if (!is_cube) return Passage{gate, 1, in_team(true), id + kIds * static_cast<int>(core.identity.sub_block)};
  return Passage{gate, 1,
                 [=](const Core& other) { return in_team(false)(other) && other.identity.sub_block == id / kIds; },
                 id % kIds};
}

}  // namespace

void set_cross_core_flag(const Site& site, int mode, pipe_t pipe, int id) {
  enter(site, [&](Core& core) {
    if (pipe >= kPipes) core.fail(error(Fault::parameters, "a cross-core flag is set by one pipe"), site);
    if (mode >= 2 && !core.launch.is_mixed()) {
      core.launch.guess({1, 2});
      core.fail(error(Fault::parameters, "a flag between cube and vector cores needs both"), site,
                "cure: declare them with KERNEL_TASK_TYPE_DEFAULT or SetKernelMode");
    }
    if (!core.has_pipe(pipe))
      core.report(warning(Fault::flags, "a flag is set on a pipe of the other kind of core"), site);
    if (id >= kFirstBarrierId && id <= kLastBarrierId) core.launch.use_of_barrier_ids = site;
    if (const auto passage = passage_of(core, site, mode, id)) pass(core, site, pipe, *passage);
  });
}

void wait_cross_core_flag(const Site& site, pipe_t pipe, int id) {
  enter(site, [&](Core& core) {
    if (!core.check_range(site, "the flag id", id, 0,
                          (core.identity.is_cube && core.chip().is_950() ? 2 * kIds : kIds) - 1))
      return;
    // Among vector cores alone, a core sets a flag before it waits for one.
    if (core.launch.gates.empty()) core.launch.guess({1, 2});
    receive(core, site, core.chip().is_950() && pipe < kPipes ? pipe : PIPE_S, id, [id] {
      return text("cross-core flag ", id, "\ncure: a CrossCoreSetFlag on every core that its mode names");
    });
  });
}

void sync_all(const Site& site, bool vector_cores_only, int64_t cores) {
  enter(site, [&](Core& core) {
    core.launch.all_core_barrier = site;
    if (!vector_cores_only) core.launch.guess({1, 2});
    const bool takes_cubes = !vector_cores_only || !core.launch.is_mixed();
    if (core.identity.is_cube && !takes_cubes) return;
    const int64_t all = count_of(core, false) + (takes_cubes ? count_of(core, true) : 0);
    if (!core.check_range(site, "the number of cores", cores, 0, all)) return;
    const bool is_partial = cores > 0 && cores < all;
    const auto takes_part = [=](const Core& other) {
      return (takes_cubes || !other.identity.is_cube) && (!is_partial || other.identity.block < cores);
    };
    core.drain(PIPE_ALL, site);
    if (!takes_part(core)) return;
    const Passage passage{{kBarrierMode, takes_cubes ? 1 : 0, is_partial ? cores : 0, 0},
                          is_partial ? cores : all,
                          takes_part,
                          kBarrierId};
    pass(core, site, PIPE_S, passage);
    receive(core, site, PIPE_S, kBarrierId, [&launch = core.launch, passage] {
      const auto& waiting = launch.gates[passage.gate].waiting;
      int64_t missing = launch.cores().vector == 0 ? 1 : 0;
      while (waiting.contains(missing)) missing += 2;
      const bool is_known = missing / 2 < launch.options.blocks * std::max(launch.cores().vector, 1);
      return text("a barrier that only ", waiting.size(), " of ", passage.senders, " cores reach; ",
                  is_known ? core_name(missing) : "a cube core", " misses it");
    });
  });
}

}  // namespace tilewright::sim
