// Buffers, pools and queues. A queue is no more than its flags, which here are its own and use up no event id.
#include <algorithm>

#include "machine/ending.h"
#include "machine/enter.h"

namespace tilewright::sim {
namespace {

constexpr int kMostBuffers = 64;
using Stage = Buffer::Stage;

Event pipes_of(Route route) {
  const Hardware from = memory_of(route.from);
  const Hardware to = memory_of(route.to);
  if (from == Hardware::GM) return {PIPE_MTE2, to == Hardware::UB ? PIPE_V : PIPE_MTE1};
  if (from == Hardware::L0C) return {PIPE_M, PIPE_FIX};
  if (from == Hardware::L1) return to == Hardware::FIXBUF ? Event{PIPE_FIX, PIPE_FIX} : Event{PIPE_MTE1, PIPE_M};
  if (to == Hardware::L1) return {PIPE_MTE3, PIPE_MTE1};
  if (route.from == TPosition::VECIN && route.to == TPosition::VECOUT) return {PIPE_MTE2, PIPE_MTE3};
  if (route.from == TPosition::VECOUT && route.to == TPosition::VECIN) return {PIPE_MTE3, PIPE_MTE2};
  return {PIPE_V, to == Hardware::GM ? PIPE_MTE3 : PIPE_V};
}

Pool& pool_of(Core& core, const Site& site, int pool) {
  if (pool < 0 || pool >= std::ssize(core.allocations.pools))
    core.fail(error(Fault::queues, "a pool is used before InitBufPool"), site);
  return core.allocations.pools[pool];
}

Queue& queue_of(Core& core, const Site& site, int queue) {
  Allocations& all = core.allocations;
  if (queue < 0 || queue >= std::ssize(all.queues))
    core.fail(error(Fault::queues, "a queue is used before InitBuffer"), site);
  if (all.buffers[all.queues[queue].buffers.front()].is_retired)
    core.fail(error(Fault::queues, "a queue is used before InitBuffer"), site,
              "its buffers were taken back by a Reset or a new TPipe");
  return all.queues[queue];
}

Span take(Core& core, const Site& site, int pool, Hardware memory, int64_t bytes) {
  if (memory == Hardware::GM || memory == Hardware::MAX)
    core.fail(error(Fault::parameters, "a buffer must be in local memory"), site);
  if (pool != kThePipe && pool_of(core, site, pool).memory != memory)
    core.fail(error(Fault::parameters, "a buffer is in another memory than its pool"), site);
  int64_t& next =
      pool == kThePipe ? core.allocations.next[static_cast<std::size_t>(memory)] : pool_of(core, site, pool).next;
  const int64_t limit = pool == kThePipe ? core.chip().capacity(memory) : pool_of(core, site, pool).bytes.end;
  const int64_t begin = round_up(next, alignment_of(memory));
  next = begin + round_up(bytes, kBlock);
  if (next > limit) {
    core.fail(error(Fault::capacity, text("buffers exceed ", pool == kThePipe ? name_of(memory) : "their pool")),
              site, text("with ", bytes, " more bytes they end at ", next, ", but the limit is ", limit));
  }
  core.launch.note_use(memory, next);
  return {begin, next};
}

Buffer& make_buffer(Core& core, const Site& site, int pool, TPosition position, int64_t bytes) {
  const Span span = take(core, site, pool, memory_of(position), bytes);
  std::vector<Buffer>& buffers = core.allocations.buffers;
  const int most = pool == kThePipe ? kMostBuffers : core.allocations.pools[pool].most_buffers;
  std::vector<int>& live = core.allocations.live;
  if (std::ranges::count(live, pool, [&](int buffer) { return buffers[buffer].pool; }) == most)
    core.report(error(Fault::capacity, "too many buffers"), site, text("there is room for ", most));
  live.push_back(static_cast<int>(buffers.size()));
  return buffers.emplace_back(
      Buffer{{position, span.begin, span.begin, span.end, nullptr, static_cast<int>(buffers.size())}, site, pool});
}

/// Null, and reported, if the tensor is not this queue's.
Buffer* buffer_of(Core& core, const Site& site, int queue, const Place& tensor) {
  std::vector<Buffer>& buffers = core.allocations.buffers;
  const bool is_known = tensor.buffer >= 0 && tensor.buffer < std::ssize(buffers);
  if (is_known && buffers[tensor.buffer].queue == queue) return &buffers[tensor.buffer];
  core.report(error(Fault::queues, "the tensor is not of this queue"), site,
              is_known ? "it is in " + core.describe_buffer(tensor) : "it is in no buffer");
  return nullptr;
}

void move(Buffer& buffer, Stage stage, const Site& site) {
  buffer.stage = stage;
  buffer.changed = site;
}

void await_vacancy(Core& core, const Site& site, const Queue& queue, Buffer& buffer) {
  if (buffer.vacant) core.await(queue.pipes.from, site, buffer.vacant);
  buffer.vacant.reset();
}

void reset(Core& core, const Site& site, int pool) {
  if (pool == kThePipe) {
    core.allocations.next = {};
  } else {
    pool_of(core, site, pool).next = pool_of(core, site, pool).bytes.begin;
  }
  const auto retire = [&](int index) {
    Buffer& buffer = core.allocations.buffers[index];
    if (pool != kThePipe && buffer.pool != pool) return false;
    check_freed(core, buffer);
    buffer.is_retired = true;
    return true;
  };
  if (std::erase_if(core.allocations.live, retire) > 0) core.drain(PIPE_ALL, site);
}

}  // namespace

void open_pipe(const Site& site) {
  if (running_core() != nullptr) reset_pool(site, kThePipe);
}

void reset_pool(const Site& site, int pool) {
  enter(site, [&](Core& core) { reset(core, site, pool); });
}

int add_pool(const Site& site, int parent, TPosition position, int64_t bytes, int most_buffers,
             std::optional<int> shared) {
  return enter(site, [&](Core& core) {
    Span span = shared ? pool_of(core, site, *shared).bytes : take(core, site, parent, memory_of(position), bytes);
    if (bytes > span.size())
      core.fail(error(Fault::capacity, "a pool exceeds the one that it shares"), site,
                text("it has ", bytes, " bytes, and that one ", span.size()));
    span.end = span.begin + round_up(bytes, kBlock);
    core.allocations.pools.push_back({memory_of(position), span, span.begin, most_buffers});
    return static_cast<int>(core.allocations.pools.size() - 1);
  });
}

Place add_buffer(const Site& site, int pool, TPosition position, int64_t bytes) {
  return enter(site, [&](Core& core) { return make_buffer(core, site, pool, position, bytes).place; });
}

int add_queue(const Site& site, int pool, Route route, int depth, int64_t buffers, int64_t bytes) {
  return enter(site, [&](Core& core) {
    if (!core.check_range(site, "the number of buffers", buffers, 1, kMostBuffers)) throw Stop{};
    const auto id = static_cast<int>(core.allocations.queues.size());
    const bool is_at_source = memory_of(route.to) == Hardware::GM || memory_of(route.from) == Hardware::L0C;
    Queue queue{pipes_of(route), depth};
    for (int64_t i = 0; i < buffers; ++i) {
      Buffer& buffer = make_buffer(core, site, pool, is_at_source ? route.from : route.to, bytes);
      buffer.queue = id;
      move(buffer, Stage::idle, site);
      queue.buffers.push_back(buffer.place.buffer);
    }
    core.allocations.queues.push_back(std::move(queue));
    return id;
  });
}

Place allocate_tensor(const Site& site, int queue) {
  return enter(site, [&](Core& core) {
    Queue& state = queue_of(core, site, queue);
    for (std::size_t tried = 0; tried < state.buffers.size(); ++tried) {
      Buffer& buffer = core.allocations.buffers[state.buffers[state.next++ % state.buffers.size()]];
      if (buffer.stage != Stage::idle) continue;
      await_vacancy(core, site, state, buffer);
      move(buffer, Stage::held, site);
      return buffer.place;
    }
    const Buffer& oldest = core.allocations.buffers[state.buffers[state.next % state.buffers.size()]];
    core.fail(error(Fault::queues, "AllocTensor with no buffer free"), site,
              text(core.describe_buffer(oldest.place), " is in use since ", call_at(oldest.changed),
                   "\ncure: FreeTensor, or more buffers in InitBuffer"));
  });
}

void enqueue(const Site& site, int queue, const Place& tensor, std::optional<Route> route) {
  enter(site, [&](Core& core) {
    Queue& state = queue_of(core, site, queue);
    Buffer* const buffer = buffer_of(core, site, queue, tensor);
    if (buffer == nullptr) return;
    if (buffer->stage == Stage::idle)
      core.report(error(Fault::queues, "EnQue of a tensor that is free"), site,
                  "after " + call_at(buffer->changed));
    if (state.depth > 0 && std::ssize(state.queued) >= state.depth)
      core.report(error(Fault::queues, "EnQue beyond the queue's depth"), site,
                  text("its depth is ", state.depth, ", and it still holds the tensor of ",
                       call_at(core.allocations.buffers[state.queued.front()].changed)));
    const Event pipes = route ? pipes_of(*route) : state.pipes;
    buffer->ready = core.post(pipes.from, site);
    buffer->consumer = pipes.to;
    move(*buffer, Stage::queued, site);
    state.queued.push_back(tensor.buffer);
  });
}

Place dequeue(const Site& site, int queue, const Place& wanted) {
  return enter(site, [&](Core& core) {
    std::deque<int>& queued = queue_of(core, site, queue).queued;
    const auto found = wanted.buffer < 0 ? queued.begin() : std::ranges::find(queued, wanted.buffer);
    if (found == queued.end())
      core.fail(error(Fault::queues, "DeQue when the queue is empty"), site, "cure: EnQue the tensor first");
    Buffer& buffer = core.allocations.buffers[*found];
    queued.erase(found);
    if (buffer.stage == Stage::idle)
      core.report(error(Fault::queues, "DeQue of a tensor that is free"), site, "after " + call_at(buffer.changed));
    core.await(buffer.consumer, site, buffer.ready);
    move(buffer, Stage::held, site);
    return buffer.place;
  });
}

void free_tensor(const Site& site, int queue, const Place& tensor) {
  enter(site, [&](Core& core) {
    const Queue& state = queue_of(core, site, queue);
    Buffer* const buffer = buffer_of(core, site, queue, tensor);
    if (buffer == nullptr) return;
    if (buffer->stage == Stage::idle)
      core.report(error(Fault::queues, "a tensor is freed twice"), site, "first in " + call_at(buffer->changed));
    buffer->vacant = core.post(state.pipes.to, site);
    move(*buffer, Stage::idle, site);
  });
}

void free_queue_events(const Site& site, int queue) {
  enter(site, [&](Core& core) {
    const Queue& state = queue_of(core, site, queue);
    for (const int buffer : state.buffers) await_vacancy(core, site, state, core.allocations.buffers[buffer]);
  });
}

QueueCounts count_queue(const Site& site, int queue) {
  return enter(site, [&](Core& core) {
    const Queue& state = queue_of(core, site, queue);
    const auto is_idle = [&](int buffer) { return core.allocations.buffers[buffer].stage == Stage::idle; };
    return QueueCounts{static_cast<int>(state.queued.size()),
                       static_cast<int>(std::ranges::count_if(state.buffers, is_idle))};
  });
}

}  // namespace tilewright::sim
