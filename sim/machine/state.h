// What the calls of one core remember between them.
#pragma once

#include <array>
#include <bitset>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "machine/clock.h"
#include "machine/shadow.h"
#include "tilewright/sim/calls.h"

namespace tilewright::sim {

struct Buffer {
  enum class Stage : std::uint8_t { idle, held, queued };

  Place place;
  Site made;
  int pool;
  int queue = -1;
  Stage stage = Stage::held;
  Site changed{};         ///< The call that put it in that stage.
  SharedSignal ready{};   ///< From EnQue to DeQue.
  SharedSignal vacant{};  ///< From FreeTensor to AllocTensor.
  pipe_t consumer = PIPE_ALL;
  bool is_retired = false;
};

struct Queue {
  Event pipes;
  int depth;
  std::vector<int> buffers{};
  std::deque<int> queued{};
  std::size_t next = 0;
};

struct Pool {
  Hardware memory;
  Span bytes;
  int64_t next;
  int most_buffers;
};

struct Allocations {
  std::vector<Buffer> buffers;
  std::vector<int> live;  ///< Those that are not retired.
  std::vector<Queue> queues;
  std::vector<Pool> pools;
  std::array<int64_t, kMemories> next{};
};

/// The k-th wait takes the k-th set, whichever of the two is issued first.
struct Flag {
  std::deque<SharedSignal> unmatched;
  int64_t surplus = 0;  ///< Sets less waits.
  Site last_set{};
  bool is_reserved = false;
};

struct MutexState {
  SharedSignal unlocked{};
  std::optional<Site> locked{};
  bool is_allocated = false;
};

struct Inbox {
  std::deque<Clock> arrived;
  Site last_set{};
  int64_t deliveries = 0;
  std::vector<std::pair<int, uint64_t>> waits;  ///< The slot and number of each that has ended.
};

struct Synchronisation {
  std::map<std::tuple<pipe_t, pipe_t, int>, Flag> flags;
  std::map<int, MutexState> mutexes;
  std::map<int, Inbox> inboxes;
  SharedSignal product_done{};  ///< These two are the edges of a unit flag.
  SharedSignal write_back_done{};
};

/// A mode that should be off again when the kernel ends, with the call that turned it on.
template <class T>
using Mode = std::optional<std::pair<T, Site>>;

struct Atomic {
  ReduceType update;
  Element element;
};

struct Modes {
  using LaneBits = std::bitset<kMostLanes>;

  LaneBits mask = LaneBits().set();
  int64_t counter = 0;
  std::optional<Site> counts{};
  Mode<Atomic> atomic{};
  std::array<Mode<AscendC::LoopModeParams>, 2> loops{};  ///< By DataCopyMVType.
  std::optional<uint64_t> pad_value{};
  double dequantisation_scale = 1;
};

/// These are written as the vector unit runs, not as calls are issued.
struct VectorRegisters {
  Modes::LaneBits compared;
  Modes::LaneBits compared_undefined = Modes::LaneBits().set();
  uint64_t accumulator = 0;
};

/// What operator() has handed out.
struct Reference {
  Site site;
  Place place;
  const std::uint8_t* address;
  std::vector<std::uint8_t> before;
};

}  // namespace tilewright::sim
