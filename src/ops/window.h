// Windows that slide along an axis: their number, their cells and their halos.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "core/integers.h"
#include "tilewright/dims.h"
#include "tilewright/window.h"

namespace tilewright {

/// Window `w` has a tap at start(w) + j * dilation for each j below `kernel`. Taps outside the axis are padding.
struct WindowAxis {
  int64_t length = 1;
  int64_t windows = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;

  constexpr int64_t start(int64_t window) const { return window * stride - before; }
  /// The cells from a window's first tap to its last.
  constexpr int64_t span() const { return (kernel - 1) * dilation + 1; }
  /// The same for that many windows in a row.
  constexpr int64_t reach(int64_t count) const { return (count - 1) * stride + span(); }

  /// The position of a window's first tap inside the axis, and how many are inside: perhaps none.
  constexpr Range taps(int64_t window) const {
    int64_t first = start(window);
    if (first >= 0 && first + span() <= length) return {first, kernel};
    const int64_t end = std::min(first + span(), length);
    if (dilation == 1)
      return {std::max<int64_t>(first, 0), std::max<int64_t>(end - std::max<int64_t>(first, 0), 0)};
    if (first < 0) first += round_up(-first, dilation);
    return {first, end > first ? ceil_div(end - first, dilation) : 0};
  }

  /// At most this many of a window's taps are inside the axis.
  constexpr int64_t most_taps() const { return std::min(kernel, ceil_div(length, dilation)); }

  /// The end of those of these windows that stop inside the axis.
  constexpr int64_t end_of_whole(Range some) const {
    const int64_t room = length + before - span();
    return room < 0 ? 0 : std::min(room / stride + 1, some.end());
  }

  /// The cells that these windows reach over.
  constexpr Range cells_of(Range some) const {
    const int64_t first = std::clamp<int64_t>(start(some.first), 0, length);
    return {first, std::clamp<int64_t>(start(some.end() - 1) + span(), first, length) - first};
  }

  /// The windows that reach over any of these cells.
  constexpr Range windows_over(Range cells) const {
    const int64_t first =
        std::min(ceil_div(std::max<int64_t>(cells.first + before - span() + 1, 0), stride), windows);
    return {first, std::clamp((cells.end() - 1 + before) / stride + 1, first, windows) - first};
  }

  /// At most this many windows reach over that many cells in a row.
  constexpr int64_t most_windows_over(int64_t cells) const {
    return std::min(ceil_div(cells + span() - 1, stride), windows);
  }

  /// False only if every window surely has a tap inside the axis.
  constexpr bool may_miss() const { return before >= span() || start(windows - 1) >= length || dilation > length; }
};

/// The caller's arguments, each with one entry per axis or one for them all.
struct WindowArguments {
  const Dims& kernel;
  const Dims& stride;
  const Padding& padding;
  const Dims& dilation;
  bool ceil_mode;
};

namespace ops {

/// Throws unless every axis has at least one cell and one window.
std::vector<WindowAxis> checked_windows(std::string_view op, std::span<const int64_t> lengths,
                                        const WindowArguments& arguments);

/// The other way round: from the numbers of windows to the cells under them, less the padding, plus `extra`.
std::vector<WindowAxis> checked_transposed_windows(std::string_view op, std::span<const int64_t> windows,
                                                   const WindowArguments& arguments, const Dims& extra);

/// The option `size`, with an entry for each axis. Throws unless every length and every entry is at least 1.
Dims checked_sizes(std::string_view op, std::span<const int64_t> lengths, const Dims& size);

/// Throws unless every axis has a cell.
void check_spatial_lengths(std::string_view op, std::span<const int64_t> lengths);

/// Throws unless an option, which reads as `text`, has one entry or one for each axis.
void check_entry_count(std::string_view op, std::string_view name, std::string_view text, std::size_t entries,
                       std::size_t axes);

/// Throws unless the shape has N, C and 1 to 3 spatial axes. `subject` starts the sentence: "x has shape ".
void check_spatial_rank(std::string_view op, std::string_view subject, const Dims& shape, Layout layout);

}  // namespace ops
}  // namespace tilewright
