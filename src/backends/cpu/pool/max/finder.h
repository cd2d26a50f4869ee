// Finding the winners of a box of windows: what max_pool and max_pool_grad share.
#pragma once

#include "backends/cpu/pool/max/row_walk.h"
#include "backends/cpu/pool/max/search.h"

namespace tilewright::cpu {

class Finder {
 public:
  Finder(const Search& search, const PoolIndex& most_windows, const Target& target);

  const Search& search() const { return search_; }
  int64_t scratch_bytes() const { return scratch_.bytes; }
  /// How many winners in a row the last pass writes for such a box, if it can write just those; else 0.
  int64_t exact_run(const PoolIndex& windows) const;
  /// The winners are dense in the search's order. They go to `sink`, which needs an exact_run, or else to
  /// `scratch`.
  Winners find(const std::byte* x, const Box& windows, std::byte* scratch, std::optional<Sink> sink = {}) const;

 private:
  Search search_;
  BoxReader reader_;
  Search::Scratch scratch_;

  FirstPass first_pass_;  ///< What is the same for every box.
  std::optional<RowWalk> rows_;
  std::vector<PoolAxis> later_axes_;
};

}  // namespace tilewright::cpu
