// The terms shared by operators that pad axes, or slide a window along them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace tilewright {

/// Cells added at the two ends of an axis.
struct Margin {
  std::int64_t before = 0;
  std::int64_t after = 0;
  friend bool operator==(const Margin&, const Margin&) = default;
};

/// One per axis, or one for them all.
using Margins = std::vector<Margin>;

/// "((0, 0), (1, 2))".
std::string to_string(const Margins& margins);

/// How far windows may reach beyond the spatial axes: `1` for every side, `{1, 2}` for both sides of each axis,
/// `{{0, 1}, {1, 2}}` for each side, or Padding::same(). By default not at all, which is also called "valid".
class Padding {
 public:
  Padding() : Padding(0) {}
  Padding(std::int64_t every_side) : margins_{{every_side, every_side}} {}
  Padding(std::initializer_list<std::int64_t> per_axis) {
    for (const std::int64_t cells : per_axis) margins_.push_back({cells, cells});
  }
  Padding(std::initializer_list<Margin> per_side) : margins_(per_side) {}
  explicit Padding(Margins per_side) : margins_(std::move(per_side)) {}

  /// Just enough for ceil(length / stride) windows. An odd cell goes at the end.
  static Padding same() {
    Padding padding;
    padding.same_ = true;
    return padding;
  }

  bool is_same() const noexcept { return same_; }
  const Margins& margins() const noexcept { return margins_; }

  friend bool operator==(const Padding&, const Padding&) = default;

 private:
  Margins margins_;
  bool same_ = false;
};

/// What a shape's axes mean. How they lie in memory is a matter of strides alone.
enum class Layout : std::uint8_t {
  channels_first,  ///< (N, C, spatial...)
  channels_last,   ///< (N, spatial..., C)
};

}  // namespace tilewright
