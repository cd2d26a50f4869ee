// Who last touched each byte of a memory. Bytes with the same history share one entry, so it is exact to the byte
// and costs by the access, not by the size.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "tilewright/sim/terms.h"

namespace tilewright::sim {

struct Span {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

enum class Access : std::uint8_t { read, write, update };

struct Use {
  Site site;
  uint64_t number;
  int64_t core;
  pipe_t pipe;
  Access access;
};

class Shadow {
 public:
  using Conflict = std::function<void(const Use& earlier, Span bytes)>;

  /// Calls `conflict` for each earlier use that must be ordered before this one, and records it.
  void add(Span bytes, const Use& use, const Conflict& conflict);

  /// The first bytes of `within` that nobody has written or updated.
  std::optional<Span> first_unwritten(Span within) const;

 private:
  /// Those since the last write. A later use by the same pipe stands for an earlier one.
  struct History {
    int64_t end;
    std::optional<Use> write{};
    std::vector<Use> reads{};
    std::vector<Use> updates{};
  };
  using ByBegin = std::map<int64_t, History>;

  /// Makes an entry start at `at` if one spans it, and returns the first that starts there or later.
  ByBegin::iterator cut(int64_t at);

  ByBegin histories_;
};

}  // namespace tilewright::sim
