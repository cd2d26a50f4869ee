#include "backends/cpu/resample/tables.h"

#include <cstring>
#include <numeric>

#include "plan/kernel.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kMostLanes = 16;

// A longer line wastes too small a share of its last vector to be worth a larger table.
constexpr int64_t kMostJoinedVectors = 8;

/// Gathers adjacent results into patches, each as long as its sources allow.
class PatchMaker {
 public:
  PatchMaker(const ResamplePass& pass, Blend blend, std::byte* vectors, Patch* patches)
      : pass_(pass), blend_(blend), vectors_(vectors), patches_(patches) {}

  /// `source` is the lane of the line that holds the result's first tap.
  void add(int64_t source, const Taps& taps) {
    if (filled_ == pass_.lanes || (taps.count > 0 && !reaches(source))) close();
    if (taps.count > 0) {
      lowest_ = std::min(lowest_, source);
      highest_ = std::max(highest_, source);
    }
    lanes_[filled_++] = {source, taps.count, taps.weight};
  }

  /// Returns the number of patches.
  int64_t finish() {
    close();
    return count_;
  }

 private:
  bool reaches(int64_t source) const {
    return std::max(highest_, source) - std::min(lowest_, source) < pass_.source_lanes();
  }

  template <class T, class Value>
  void write_vector(int64_t lanes, Value value) {
    for (int64_t lane = 0; lane < lanes; ++lane, vectors_ += sizeof(T)) {
      const auto entry = static_cast<T>(value(lane));
      std::memcpy(vectors_, &entry, sizeof entry);
    }
  }

  template <class T>
  void write_weights_and_counts() {
    write_vector<T>(pass_.lanes, [&](int64_t lane) { return lanes_[lane].weight; });
    write_vector<T>(pass_.lanes, [&](int64_t lane) { return lanes_[lane].count; });
  }

  void close() {
    const int64_t base = highest_ < 0 ? 0 : lowest_;
    const auto [fewest, most] = std::ranges::minmax(std::span(lanes_).first(filled_), {}, &Taps::count);
    patches_[count_++] = {base, static_cast<std::int32_t>(out_), static_cast<std::int32_t>(fewest.count),
                          static_cast<std::int32_t>(most.count)};
    std::fill(lanes_.begin() + filled_, lanes_.end(), Taps{0, 0, 0});
    const auto pick = [&](int64_t lane) { return lanes_[lane].count > 0 ? lanes_[lane].first - base : 0; };
    switch (pass_.lane_bytes) {
      case 1: write_vector<std::uint8_t>(pass_.lanes, pick); break;
      case 4: write_vector<std::int32_t>(pass_.lanes, pick); break;
      default:
        write_vector<std::int32_t>(2 * pass_.lanes, [&](int64_t word) { return 2 * pick(word / 2) + word % 2; });
    }
    if (blend_ != Blend::nearest)
      pass_.lane_bytes == 4 ? write_weights_and_counts<float>() : write_weights_and_counts<double>();
    out_ += std::exchange(filled_, 0);
    lowest_ = kMaxBytes;
    highest_ = -1;
  }

  const ResamplePass& pass_;
  Blend blend_;
  std::byte* vectors_;
  Patch* patches_;
  int64_t count_ = 0;
  int64_t out_ = 0;
  // The open patch.
  std::array<Taps, kMostLanes> lanes_;
  int64_t filled_ = 0;
  int64_t lowest_ = kMaxBytes;
  int64_t highest_ = -1;
};

}  // namespace

AxisTables::AxisTables(const Resampling& resampling, PoolAxis axis, const ResamplePass& pass,
                       const ResampleSchedule& schedule, const Target& target)
    : map_(resampling.axes[axis]),
      pass_(pass),
      blend_(resampling.blend),
      has_patches_(pass.has_patches() && axis == pass.line),
      reads_whole_(schedule.reads_whole[axis]),
      tile_(schedule.tile[axis]),
      most_bytes_(tile_ * int64_t{sizeof(Taps)}) {
  if (has_patches_) {
    const int64_t line = tile_ * pass.cell_lanes;
    if (reads_whole_ && pass.axes.count() == 1 && line < kMostJoinedVectors * pass.lanes) {
      lines_ = pass.lanes / std::gcd(line, pass.lanes);
      lines_ *= ceil_div(kMostJoinedVectors * pass.lanes, lines_ * line);
    }
    most_patches_ = count_most_patches();
    most_bytes_ = kPatchVectorsOffset + most_patches_ * (patch_vector_bytes() + int64_t{sizeof(Patch)});
  }
  const int64_t first_shared = ceil_div(map_.periodic.first, tile_);
  const int64_t end_shared = map_.periodic.end() / tile_;
  if (tile_ % map_.period == 0 && end_shared > first_shared) shared_ = {first_shared, end_shared - first_shared};

  const int64_t tiles = ceil_div(map_.size, tile_);
  const int64_t tables = tiles - std::max<int64_t>(shared_.count - 1, 0);
  // Making a table costs several times what following it does, so even tables beyond the second cache are kept.
  if (tables > 4 * target.l2_bytes / round_up(most_bytes_, sizeof(CacheLine))) return;
  std::vector<CacheLine> made(ceil_div(most_bytes_, sizeof(CacheLine)));
  for (int64_t tile = 0; tile < tiles;
       tile = tile == shared_.first ? std::max(shared_.end(), tile + 1) : tile + 1) {
    const int64_t bytes = make_table({tile * tile_, std::min(tile_, map_.size - tile * tile_)},
                                     reinterpret_cast<std::byte*>(made.data()));
    starts_.push_back(kept_.size());
    kept_.insert(kept_.end(), made.begin(), made.begin() + ceil_div(bytes, sizeof(CacheLine)));
  }
}

int64_t AxisTables::table_bytes() const { return bytes_held(kept_) + bytes_held(starts_); }

const std::byte* AxisTables::table_for(Range results, std::byte* scratch, int64_t& in_scratch) const {
  const int64_t tile = results.first / tile_;
  const int64_t number =
      tile - std::clamp<int64_t>(tile - shared_.first, 0, std::max<int64_t>(shared_.count - 1, 0));
  if (!starts_.empty()) return reinterpret_cast<const std::byte*>(&kept_[starts_[number]]);
  if (std::exchange(in_scratch, number) != number) make_table(results, scratch);
  return scratch;
}

int64_t AxisTables::count_most_patches() const {
  // The first taps of this many results in a row surely fit a patch's sources.
  int64_t results = 1;
  const auto first_taps = [&](int64_t count) {
    return std::ceil(static_cast<double>(count - 1) * map_.step) + static_cast<double>(map_.jitter + 1);
  };
  const int64_t source_cells = pass_.source_lanes() / pass_.cell_lanes;
  while (results < pass_.lanes && first_taps(results + 1) <= static_cast<double>(source_cells)) ++results;
  // A patch may start at the last lane of a result, and may be cut short where a line ends.
  const int64_t least_filled = std::min((results - 1) * pass_.cell_lanes + 1, pass_.lanes);
  return lines_ * (ceil_div(tile_ * pass_.cell_lanes, least_filled) + 1);
}

int64_t AxisTables::patch_vector_bytes() const {
  return pass_.lanes * pass_.lane_bytes * (blend_ == Blend::nearest ? 1 : 3);
}

int64_t AxisTables::make_table(Range results, std::byte* table) const {
  const Range cells = cells_of(results);
  if (has_patches_) return make_patches(results, cells, table);
  auto* const entries = reinterpret_cast<Taps*>(table);
  for (int64_t index = results.count; index-- > 0;) {
    Taps taps = map_.taps_of(results.first + index);
    taps.first -= cells.first;
    const Taps* const next = entries + index + 1;
    if (index + 1 < results.count && next->count == taps.count && next->weight == taps.weight) {
      const bool is_even = next->alike > 1 && next[1].first - next->first == next->first - taps.first;
      taps.alike = is_even ? next->alike + 1 : 2;
    }
    entries[index] = taps;
  }
  return results.count * int64_t{sizeof(Taps)};
}

int64_t AxisTables::make_patches(Range results, Range cells, std::byte* table) const {
  const auto end_of_vectors = [&](int64_t patches) { return kPatchVectorsOffset + patches * patch_vector_bytes(); };
  auto* const patches = reinterpret_cast<Patch*>(table + end_of_vectors(most_patches_));
  PatchMaker maker(pass_, blend_, table + kPatchVectorsOffset, patches);
  for (int64_t line = 0; line < lines_; ++line) {
    for (int64_t result = results.first; result < results.end(); ++result) {
      const Taps taps = map_.taps_of(result);
      const int64_t cell = line * cells.count + taps.first - cells.first;
      for (int64_t lane = 0; lane < pass_.cell_lanes; ++lane) maker.add(cell * pass_.cell_lanes + lane, taps);
    }
  }
  const int64_t count = maker.finish();
  const std::span made(patches, count);
  const PatchTable head{count, end_of_vectors(count), std::ranges::max(made, {}, &Patch::in).in,
                        std::ranges::max(made, {}, &Patch::most_taps).most_taps};
  std::memcpy(table, &head, sizeof head);
  std::memmove(table + head.patches_offset, patches, count * sizeof(Patch));
  return head.patches_offset + count * int64_t{sizeof(Patch)};
}

}  // namespace tilewright::cpu
