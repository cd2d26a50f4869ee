#include "ops/window.h"

#include "core/fail.h"

namespace tilewright {

std::string to_string(const Margins& margins) {
  return concat("(", join(margins, [](Margin margin) { return Dims{margin.before, margin.after}; }), ")");
}

namespace ops {
namespace {

void check_entries(std::string_view op, std::string_view name, const auto& entries, std::size_t axes) {
  check_entry_count(op, name, to_string(entries), entries.size(), axes);
}

void check_lengths(std::string_view op, std::string_view name, const Dims& entries, std::size_t axes) {
  check_entries(op, name, entries, axes);
  if (std::ranges::any_of(entries, [](int64_t entry) { return entry < 1 || entry > kMaxBytes; })) {
    fail(op, name, " is ", entries, ", but its entries must be 1 to 2^60");
  }
}

auto entry(const auto& entries, std::size_t axis) { return entries[entries.size() == 1 ? 0 : axis]; }

/// An axis for each length, with neither its windows nor its padding yet.
std::vector<WindowAxis> checked_kernels(std::string_view op, std::span<const int64_t> lengths,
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
  check_spatial_lengths(op, lengths);
  std::vector<WindowAxis> axes;
  for (std::size_t index = 0; index < lengths.size(); ++index) {
    const WindowAxis axis{lengths[index], 0, entry(kernel, index), entry(stride, index), entry(dilation, index)};
    if (!bounded_product(axis.kernel - 1, axis.dilation)) {
      fail(op, "kernel is ", kernel, " and dilation is ", dilation,
           ", but a window must not span more than 2^60 cells");
    }
    axes.push_back(axis);
  }
  return axes;
}

/// A step that is never taken may be huge, and must not look like an awkward one.
void forget_unused_steps(WindowAxis& axis) {
  if (axis.windows == 1) axis.stride = 1;
  if (axis.kernel == 1) axis.dilation = 1;
}

}  // namespace

std::vector<WindowAxis> checked_windows(std::string_view op, std::span<const int64_t> lengths,
                                        const WindowArguments& arguments) {
  const auto& [kernel, stride, padding, dilation, ceil_mode] = arguments;
  std::vector<WindowAxis> axes = checked_kernels(op, lengths, arguments);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    WindowAxis& axis = axes[index];
    if (padding.is_same()) {
      axis.windows = ceil_div(axis.length, axis.stride);
      axis.before = std::max<int64_t>(axis.reach(axis.windows) - axis.length, 0) / 2;
    } else {
      const auto [before, after] = entry(padding.margins(), index);
      const int64_t room = axis.length + before + after - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
      axis.before = before;
      axis.windows = room < 0 ? 0 : room / axis.stride + 1;
      if (axis.windows == 0) {
        fail(op, "kernel is ", kernel, axis.dilation > 1 ? concat(" and dilation is ", dilation) : "",
             ", but a window of ", axis.span(), " cells must fit spatial axis ", index, ", which has ",
             axis.length + before + after, " with its padding",
             ceil_mode ? ", or overhang it by less than the stride" : "");
      }
      if (ceil_mode && axis.start(axis.windows - 1) >= axis.length) --axis.windows;
    }
    forget_unused_steps(axis);
  }
  return axes;
}

std::vector<WindowAxis> checked_transposed_windows(std::string_view op, std::span<const int64_t> windows,
                                                   const WindowArguments& arguments, const Dims& extra) {
  const Padding& padding = arguments.padding;
  std::vector<WindowAxis> axes = checked_kernels(op, windows, arguments);
  check_entries(op, "output_padding", extra, axes.size());
  for (std::size_t index = 0; index < axes.size(); ++index) {
    WindowAxis& axis = axes[index];
    axis.windows = windows[index];
    const int64_t added = entry(extra, index);
    if (added < 0 || added >= (padding.is_same() ? 1 : std::max(axis.stride, axis.dilation))) {
      fail(op, "output_padding is ", extra, ", but must be ",
           padding.is_same() ? "0 when padding is 'same'" : "at least 0, and less than the stride or the dilation");
    }
    const auto too_long = [&] {
      fail(op, "stride is ", arguments.stride, " and dilation is ", arguments.dilation,
           ", but the result must not be longer than 2^60 cells");
    };
    if (!bounded_product(axis.windows - 1, axis.stride)) too_long();
    const int64_t reach = axis.reach(axis.windows);
    if (padding.is_same()) {
      axis.length = axis.windows * axis.stride;
      axis.before = std::max<int64_t>(reach - axis.length, 0) / 2;
    } else {
      const auto [before, after] = entry(padding.margins(), index);
      axis.length = reach + added - before - after;
      axis.before = before;
    }
    if (axis.length > kMaxBytes) too_long();
    if (axis.length < 1) {
      fail(op, "padding is ", to_string(padding.margins()), ", but must leave some of the ", reach + added,
           " cells of spatial axis ", index);
    }
    forget_unused_steps(axis);
  }
  return axes;
}

Dims checked_sizes(std::string_view op, std::span<const int64_t> lengths, const Dims& size) {
  check_lengths(op, "size", size, lengths.size());
  check_spatial_lengths(op, lengths);
  return size.size() == 1 ? Dims::filled(lengths.size(), size[0]) : size;
}

void check_spatial_lengths(std::string_view op, std::span<const int64_t> lengths) {
  if (std::ranges::any_of(lengths, [](int64_t length) { return length < 1; }))
    fail(op, "the input's spatial lengths are ", Dims(lengths), ", but none may be 0");
}

void check_entry_count(std::string_view op, std::string_view name, std::string_view text, std::size_t entries,
                       std::size_t axes) {
  if (entries != axes && entries != 1) {
    fail(op, name, " is ", text, ", but must have one entry",
         axes > 1 ? concat(", or one for each of the ", axes, " spatial axes") : "");
  }
}

void check_spatial_rank(std::string_view op, std::string_view subject, const Dims& shape, Layout layout) {
  if (shape.size() < 3 || shape.size() > 5) {
    fail(op, subject, shape, ", but must be ",
         layout == Layout::channels_first ? "(N, C, spatial...)" : "(N, spatial..., C)",
         " with 1 to 3 spatial axes");
  }
}

}  // namespace ops
}  // namespace tilewright
