// After a nearest upsampling, neighbouring taps of a convolution read the same cell. Their weights can be added
// beforehand, which leaves a transposed convolution of the small image: a 3 x 3 filter after an upsampling by 2 has
// four phases of 2 x 2 taps.
#include <bit>
#include <numeric>

#include "core/dtype_kinds.h"
#include "core/layout.h"
#include "graph/passes.h"
#include "plan/signature.h"

namespace tilewright::graph {
namespace {

/// How often a resize repeats each cell, for each spatial axis. Only for a power of two are its rounded positions
/// sure to do that evenly.
std::optional<Dims> repeats_of(const Editor& graph, const Node& resize) {
  // The weights of a phase are one formula, with an operand for each repeat.
  constexpr int64_t kMostRepeats = 8;
  if (resize.option_or<std::string>("mode", "nearest") != "nearest") return std::nullopt;
  const Dims& before = graph.shape(resize.inputs[0]);
  const Dims& after = graph.shape(resize.results[0]);
  const auto scales = resize.option_or("scale", std::vector<double>{});
  Dims repeats;
  for (std::size_t i = 0; i + 2 < before.size(); ++i) {
    const std::size_t axis = i + (resize.is_channels_last() ? 1 : 2);
    const int64_t times = after[axis] / before[axis];
    if (after[axis] != times * before[axis] || times > kMostRepeats ||
        !std::has_single_bit(static_cast<std::uint64_t>(times)) ||
        (!scales.empty() && scales[scales.size() == 1 ? 0 : i] != static_cast<double>(times)))
      return std::nullopt;
    repeats.push_back(times);
  }
  return repeats;
}

/// The weight of the transposed convolution. Along each axis it is the mirrored filter, convolved with as many ones
/// as there are repeats.
Id folded_weight(Editor& graph, Id weight, const Dims& repeats) {
  const std::size_t rank = graph.shape(weight).size();
  for (std::size_t axis = 2; axis < rank; ++axis) {
    weight = graph.add(Node::of("slice", {weight}).with("axis", static_cast<int64_t>(axis)).with("step", -1));
    const int64_t times = repeats[axis - 2];
    if (times == 1) continue;
    std::vector<Id> shifted;
    Expr sum;
    for (int64_t shift = 0; shift < times; ++shift) {
      Margins pads(rank);
      pads[axis] = {shift, times - 1 - shift};
      if (shift > 0) sum = sum + Expr::operand(shifted.size());
      shifted.push_back(graph.add(Node::of("pad", {weight}).with("pads", pads)));
    }
    weight = graph.elementwise(sum, shifted, graph.desc(weight).dtype);
  }
  Dims perm = Dims::filled(rank, 0);
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm[0], perm[1]);
  return graph.transpose(weight, perm);
}

/// The folded weight is larger, and the products that it saves must pay for reading it, or for making it in each
/// run. On Zen 5, 3 x 3 layers of 256 and 512 channels took up to a quarter longer when folded at 16 x 16, and an
/// eighth less from 32 x 32 on. With 64 channels they gained at 16 x 16 already.
bool has_enough_cells(const Editor& graph, Id x, Id weight) {
  constexpr int64_t kEnoughCells = 1024;
  const int64_t cells_per_channel = graph.is_constant(weight) ? 4 : 8;
  const int64_t channels = graph.shape(weight)[1];
  return graph.desc(x).elements() / channels >= std::min(kEnoughCells, cells_per_channel * channels);
}

}  // namespace

bool fold_upsampling(Editor& graph, Node& node) {
  const Node* const resize = node.is("conv") ? graph.producer(node.inputs[0], "resize") : nullptr;
  if (resize == nullptr || resize->is_channels_last() != node.is_channels_last()) return false;
  const Id x = resize->inputs[0];
  const TensorDesc& filters = graph.desc(node.inputs[kWeightInput]);
  const auto are_ones = [&](std::string_view option) {
    return std::ranges::all_of(node.option_or(option, Dims{}), [](int64_t entry) { return entry == 1; });
  };
  // Rounding the sums of 16-bit or hf32 weights would cost accuracy. With direct precision, the length of x must
  // not decide how a result is computed.
  if (!is_float(filters.dtype) || filters.dtype != sum_dtype(filters.dtype) || is_empty(filters) ||
      node.option_or<std::string>("precision", "full") != "full" || node.option_or<int64_t>("groups", 1) != 1 ||
      !are_ones("stride") || !are_ones("dilation"))
    return false;
  const std::optional<Dims> repeats = repeats_of(graph, *resize);
  if (!repeats || !has_enough_cells(graph, x, node.inputs[kWeightInput])) return false;

  const Padding padding = node.option_or("padding", Padding{});
  Margins crops;
  // The taps, and so the weight, may grow by this much.
  constexpr double kMostGrowth = 4;
  double growth = 1;
  bool saves_products = false;
  for (std::size_t i = 0; i < repeats->size(); ++i) {
    const int64_t reach = filters.shape[2 + i] - 1;
    const Margin zeros = padding.is_same() ? Margin{reach / 2, reach - reach / 2}
                                           : padding.margins()[padding.margins().size() == 1 ? 0 : i];
    if (std::max(zeros.before, zeros.after) > reach) return false;
    crops.push_back({reach - zeros.before, reach - zeros.after});
    growth *= static_cast<double>(reach + (*repeats)[i]) / static_cast<double>(reach + 1);
    saves_products |= reach > 0 && (*repeats)[i] > 1;
  }
  if (!saves_products || growth > kMostGrowth) return false;

  Node transposed =
      node.as(find_operator("conv_transpose")).with("stride", *repeats).with("padding", Padding(crops));
  transposed.inputs[0] = x;
  transposed.inputs[kWeightInput] = folded_weight(graph, node.inputs[kWeightInput], *repeats);
  return graph.state().is_sound(transposed) && Editor::replace(node, std::move(transposed));
}

}  // namespace tilewright::graph
