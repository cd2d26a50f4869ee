// Ordering between the pipes of one core.
#include <utility>

#include "machine/ending.h"
#include "machine/enter.h"

namespace tilewright::sim {
namespace {

constexpr int kEventIds = 8;
constexpr int kFirstReservedId = 6;
constexpr int kMutexIds = 28;

/// Null if the call does nothing.
Flag* flag_of(Core& core, const Site& site, Event event, int id) {
  if (event.from >= kPipes || event.to >= kPipes)
    core.fail(error(Fault::flags, "an event must name two pipes"), site);
  if (!core.has_pipe(event.from) || !core.has_pipe(event.to)) {
    core.launch.guess({1, 0});
    core.report(warning(Fault::flags, "an event of the other kind of core does nothing"), site,
                "it is " + flag_name(event.from, event.to, id));
    return nullptr;
  }
  if (id < 0 || id >= kEventIds) {
    core.report(error(Fault::flags, "an event id is out of range"), site,
                text("it is ", id, ", but must be 0 to 7"));
  } else if (id >= kFirstReservedId) {
    core.report(warning(Fault::flags, "event ids 6 and 7 are reserved"), site);
  }
  return &core.sync.flags[{event.from, event.to, id}];
}

/// `change` is 1 for a set, and -1 for a wait.
SharedSignal match(Flag& flag, int change) {
  const bool has_partner = flag.surplus * change < 0;
  flag.surplus += change;
  if (!has_partner) return flag.unmatched.emplace_back(std::make_shared<Signal>());
  SharedSignal signal = flag.unmatched.front();
  flag.unmatched.pop_front();
  return signal;
}

MutexState* mutex_of(Core& core, const Site& site, pipe_t pipe, int id) {
  core.check_950(site, "mutexes");
  const bool is_valid = core.check_range(site, "the mutex id", id, 0, kMutexIds - 1) && pipe < kPipes;
  return is_valid && core.has_pipe(pipe) ? &core.sync.mutexes[id] : nullptr;
}

}  // namespace

void set_flag(const Site& site, Event event, int id) {
  enter(site, [&](Core& core) {
    Flag* const flag = flag_of(core, site, event, id);
    if (flag == nullptr) return;
    if (flag->surplus > 0) {
      core.report(error(Fault::flags, "a flag is set twice with no wait between"), site,
                  text(flag_name(event.from, event.to, id), " is still up from ", call_at(flag->last_set),
                       "\ncure: a WaitFlag between the two, or another id"));
    }
    flag->last_set = site;
    core.post(event.from, site, match(*flag, 1));
  });
}

void wait_flag(const Site& site, Event event, int id) {
  enter(site, [&](Core& core) {
    if (Flag* const flag = flag_of(core, site, event, id))
      core.await(event.to, site, match(*flag, -1), [=] {
        return flag_name(event.from, event.to, id) +
               "\ncure: a SetFlag for each WaitFlag, which this wait does not hold up";
      });
  });
}

void pipe_barrier(const Site& site, pipe_t pipe) {
  enter(site, [&](Core& core) {
    if (pipe == PIPE_S) {
      core.report(error(Fault::parameters, "PIPE_S takes no barrier"), site);
    } else if (pipe != PIPE_ALL) {
      core.await(pipe, site, core.post(pipe, site));
    } else {
      bool& is_needed =
          core.launch.full_barriers.try_emplace({site.where.file_name(), site.where.line()}, site, false)
              .first->second.second;
      for (int each = 0; each < kPipes; ++each)
        is_needed |= core.pipes[PIPE_S].known.own[each] < core.pipes[each].last || !core.is_idle();
      core.drain(PIPE_ALL, site);
    }
  });
}

int find_event_id(const Site& site, Event event, bool reserve) {
  return enter(site, [&](Core& core) {
    for (int id = 0; id < kEventIds; ++id) {
      Flag& flag = core.sync.flags[{event.from, event.to, id}];
      if (flag.is_reserved) continue;
      flag.is_reserved = reserve;
      return id;
    }
    core.fail(error(Fault::flags, "event ids are exhausted"), site, "cure: ReleaseEventID");
  });
}

void release_event_id(const Site& site, Event event, int id) {
  enter(site, [&](Core& core) { core.sync.flags[{event.from, event.to, id}].is_reserved = false; });
}

int allocate_mutex(const Site& site) {
  return enter(site, [&](Core& core) {
    for (int id = 0; id < kMutexIds; ++id) {
      if (!std::exchange(core.sync.mutexes[id].is_allocated, true)) return id;
    }
    core.fail(error(Fault::flags, "mutex ids are exhausted"), site, "cure: ReleaseMutexID");
  });
}

void release_mutex(const Site& site, int id) {
  enter(site, [&](Core& core) { core.sync.mutexes[id].is_allocated = false; });
}

void lock_mutex(const Site& site, pipe_t pipe, int id) {
  enter(site, [&](Core& core) {
    MutexState* const mutex = mutex_of(core, site, pipe, id);
    if (mutex == nullptr) return;
    if (mutex->locked)
      core.report(error(Fault::flags, "a mutex is locked twice"), site, "first in " + call_at(*mutex->locked));
    if (mutex->unlocked) core.await(pipe, site, mutex->unlocked);
    mutex->locked = site;
  });
}

void unlock_mutex(const Site& site, pipe_t pipe, int id) {
  enter(site, [&](Core& core) {
    MutexState* const mutex = mutex_of(core, site, pipe, id);
    if (mutex == nullptr) return;
    if (!mutex->locked) core.report(error(Fault::flags, "a mutex is unlocked that is not locked"), site);
    mutex->unlocked = core.post(pipe, site);
    mutex->locked.reset();
  });
}

}  // namespace tilewright::sim
