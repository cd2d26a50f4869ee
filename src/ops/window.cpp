#include "ops/window.h"

#include "core/fail.h"

namespace tilewright {

std::string to_string(const Margins& margins) {
  return concat("(", join(margins, [](Margin margin) { return Dims{margin.before, margin.after}; }), ")");
}

namespace ops {
namespace {

void check_entries(std::string_view op, std::string_view name, const auto& entries, std::size_t axes) {
  if (entries.size() != axes && entries.size() != 1) {
    fail(op, name, " is ", to_string(entries), ", but must have one entry",
         axes > 1 ? concat(", or one for each of the ", axes, " spatial axes") : "");
  }
}

void check_lengths(std::string_view op, std::string_view name, const Dims& entries, std::size_t axes) {
  check_entries(op, name, entries, axes);
  if (std::ranges::any_of(entries, [](int64_t entry) { return entry < 1 || entry > kMaxBytes; })) {
    fail(op, name, " is ", entries, ", but its entries must be 1 to 2^60");
  }
}

auto entry(const auto& entries, std::size_t axis) { return entries[entries.size() == 1 ? 0 : axis]; }

}  // namespace

std::vector<WindowAxis> checked_windows(std::string_view op, std::span<const int64_t> lengths,
                                        const WindowArguments& arguments) {
  const auto& [kernel, stride, padding, dilation, ceil_mode] = arguments;
  check_lengths(op, "kernel", kernel, lengths.size());
  check_lengths(op, "stride", stride, lengths.size());
  check_lengths(op, "dilation", dilation, lengths.size());
  const Margins& margins = padding.margins();
  check_entries(op, "padding", margins, lengths.size());
  for (const auto [before, after] : margins) {
    if (std::min(before, after) < 0 || std::max(before, after) > kMaxBytes) {
      fail(op, "padding is ", to_string(margins), ", but its entries must be 0 to 2^60");
    }
  }

  std::vector<WindowAxis> axes;
  for (std::size_t index = 0; index < lengths.size(); ++index) {
    WindowAxis axis{lengths[index], 0, entry(kernel, index), entry(stride, index), entry(dilation, index)};
    if (axis.length < 1) fail(op, "the input's spatial lengths are ", Dims(lengths), ", but none may be 0");
    if (!bounded_product(axis.kernel - 1, axis.dilation)) {
      fail(op, "kernel is ", kernel, " and dilation is ", dilation,
           ", but a window must not span more than 2^60 cells");
    }
    if (padding.is_same()) {
      axis.windows = ceil_div(axis.length, axis.stride);
      axis.before = std::max<int64_t>(axis.reach(axis.windows) - axis.length, 0) / 2;
    } else {
      const auto [before, after] = entry(margins, index);
      const int64_t room = axis.length + before + after - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
      axis.before = before;
      axis.windows = room < 0 ? 0 : room / axis.stride + 1;
      if (axis.windows == 0) {
        fail(op, "kernel is ", kernel, " and dilation is ", dilation, ", but a window of ", axis.span(),
             " cells must fit spatial axis ", index, ", which has ", axis.length + before + after,
             " with its padding", ceil_mode ? ", or overhang it by less than the stride" : "");
      }
      if (ceil_mode && axis.start(axis.windows - 1) >= axis.length) --axis.windows;
    }
    // A step that is never taken may be huge, and must not look like an awkward one.
    if (axis.windows == 1) axis.stride = 1;
    if (axis.kernel == 1) axis.dilation = 1;
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace ops
}  // namespace tilewright
