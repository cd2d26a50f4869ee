// Gives each value a storage, an offset and strides. A view shares the storage of what it views, and a node writes
// straight into the output or the concatenation that its result is bound for.
#include <ranges>
#include <unordered_map>

#include "core/layout.h"
#include "graph/preferences.h"
#include "graph/program.h"
#include "graph/views.h"
#include "graph/weight_budget.h"
#include "ops/arguments.h"

namespace tilewright::graph {
namespace {

struct Place {
  Address address;
  TensorDesc desc;

  friend bool operator==(const Place&, const Place&) = default;
};

/// The bytes of the longest run of adjacent elements.
int64_t run_bytes(const TensorDesc& desc) {
  int64_t run = 1;
  for (std::size_t round = 0; round < desc.rank(); ++round) {
    for (std::size_t axis = 0; axis < desc.rank(); ++axis) run *= desc.strides[axis] == run ? desc.shape[axis] : 1;
  }
  return run * desc.element_bytes();
}

class Placer {
 public:
  Placer(const State& graph, std::span<const TensorDesc> outputs, const LayoutOptions& options)
      : graph_(graph), options_(options), readers_(graph), budget_(graph), places_(graph.tensors.size()) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Place place{add_storage({Storage::Kind::output, i}), outputs[i]};
      outputs_.emplace(graph.outputs[i].value, place);
      destinations_.try_emplace(graph.outputs[i].value, place);
    }
    for (const Node& node : std::views::reverse(graph.nodes)) pass_destination_back(node);
    for (std::size_t i = 0; i < graph.inputs.size(); ++i)
      settle(graph.inputs[i], {add_storage({Storage::Kind::input, i}), desc_of(graph.inputs[i])});
    for (Id id = 0; id < graph.tensors.size(); ++id) {
      if (graph.tensors[id].data) settle(id, {add_storage({Storage::Kind::given, id}), desc_of(id)});
    }
    for (const Node& node : graph.nodes) {
      if (is_view(node)) {
        add_view(node);
      } else if (!node.is("concat") || !add_missing_parts(node)) {
        add_operator(node);
      }
    }
  }

  Program take() && { return std::move(program_); }

 private:
  const TensorDesc& desc_of(Id value) const { return graph_.tensors[value].desc; }
  const Place& place_of(Id value) const { return *places_[value]; }

  Address add_storage(const Storage& storage) {
    program_.storages.push_back(storage);
    return {program_.storages.size() - 1};
  }

  /// For the next step's result, which is dense.
  Place fresh_place(const TensorDesc& desc, bool is_folded) {
    const Storage::Kind kind = is_folded ? Storage::Kind::folded : Storage::Kind::buffer;
    return {add_storage({kind, program_.folded_steps.size(), desc.dense_bytes()}), desc};
  }

  void pass_destination_back(const Node& node) {
    const auto found = destinations_.find(node.results[0]);
    if (found == destinations_.end() || !is_view(node)) return;
    const Place& place = found->second;
    if (const std::optional<TensorDesc> source = source_of(node, place.desc, desc_of(node.inputs[0]).shape))
      destinations_.try_emplace(node.inputs[0], Place{place.address, *source});
  }

  /// Records where a value lies, and copies it to each of its outputs that is somewhere else.
  void settle(Id value, const Place& place) {
    places_[value] = std::make_unique<Place>(place);
    const auto [first, end] = outputs_.equal_range(value);
    for (auto output = first; output != end; ++output) {
      if (output->second != place) add_copy(place, output->second, false);
    }
  }

  PlanOptions how_to_plan(bool is_folded) const { return is_folded ? options_.folded_steps : options_.steps; }

  void add_step(Step step, bool is_folded) {
    (is_folded ? program_.folded_steps : program_.steps).push_back(std::move(step));
  }

  void add_copy(const Place& from, const Place& to, bool is_folded) {
    PlanOptions how = how_to_plan(is_folded);
    how.output_strides = {to.desc.strides};
    add_step({copy_node(from.desc.shape).plan({&from.desc, 1}, how), {from.address, to.address}}, is_folded);
  }

  void add_view(const Node& node) {
    const Place& x = place_of(node.inputs[0]);
    const Id result = node.results[0];
    const TensorDesc& desc = desc_of(result);
    if (const std::optional<Viewed> viewed = view_of(node, {x.desc, x.address.offset}, desc.shape))
      return settle(result, {{x.address.storage, viewed->offset}, viewed->desc});

    // The copy is made in the shape of x, so the result's layout must be one that can be seen in that shape.
    const auto fits = [&](const TensorDesc& layout) { return source_of(node, layout, x.desc.shape); };
    std::optional<Place> place = node.is_folded ? std::nullopt : destination_of(result);
    if (!place || !fits(place->desc)) {
      const TensorDesc best = readers_.best_for_copy(result);
      place = fresh_place(options_.is_for_cpu && fits(best) ? best : dense_like(desc, desc.shape), node.is_folded);
    }
    add_copy(x, {place->address, fits(place->desc).value()}, node.is_folded);
    settle(result, *place);
  }

  void add_operator(const Node& node) {
    std::vector<TensorDesc> inputs;
    std::vector<Address> operands;
    inputs.reserve(node.inputs.size());
    for (const Id input : node.inputs) {
      inputs.push_back(place_of(input).desc);
      operands.push_back(place_of(input).address);
    }
    PlanOptions how = how_to_plan(node.is_folded);
    if (node.holds_weight) budget_.expect_constant_weight(node, how);
    std::optional<Plan> plan;
    const std::optional<TensorDesc> fastest =
        options_.is_for_cpu ? convolution_layout(node, desc_of(node.results[0])) : std::nullopt;
    std::vector<TensorDesc> preferred = graph_.descs_of(node.results);
    if (fastest) {
      preferred[0] = *fastest;
    } else {
      plan = node.plan(inputs, how);
      std::ranges::copy(plan->outputs(), preferred.begin());
    }

    std::vector<Place> results;
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      results.push_back(choose_place(node, node.results[i], preferred[i]));
      operands.push_back(results.back().address);
      how.output_strides.push_back(results.back().desc.strides);
    }
    if (!plan || !std::ranges::equal(results, preferred, {}, &Place::desc)) plan = node.plan(inputs, how);
    add_step({*plan, std::move(operands), &node}, node.is_folded);
    for (std::size_t i = 0; i < node.results.size(); ++i) settle(node.results[i], results[i]);
  }

  /// If some of a concatenation's inputs were written into it, copies the others.
  bool add_missing_parts(const Node& concat) {
    const auto whole = wholes_.find(&concat);
    if (whole == wholes_.end()) return false;
    int64_t first = 0;
    for (const Id input : concat.inputs) {
      const Place part = part_of(concat, whole->second.place, first, input);
      if (part != place_of(input)) add_copy(place_of(input), part, false);
      first += part.desc.shape[axis_of(concat)];
    }
    settle(concat.results[0], whole->second.place);
    return true;
  }

  std::optional<Place> destination_of(Id value) const {
    const auto found = destinations_.find(value);
    return found != destinations_.end() ? std::optional(found->second) : std::nullopt;
  }

  Place choose_place(const Node& node, Id value, const TensorDesc& preferred) {
    if (node.is_folded) return fresh_place(preferred, true);
    const std::optional<Place> destination = destination_of(value);
    if (destination && (!options_.is_for_cpu || can_write(node, preferred, destination->desc))) return *destination;
    if (!options_.is_for_cpu) return fresh_place(preferred, false);
    const std::optional<TensorDesc> better = readers_.better_for_views(value, preferred);
    if (better && can_write(node, preferred, *better)) return fresh_place(*better, false);
    if (destination || is_empty(preferred)) return fresh_place(preferred, false);

    // The parts of a concatenation may have other readers, so nothing may count on overwriting it.
    const Id last = node.is("concat") ? value : after_work_in_place(value);
    const std::optional<Place> later = destination_of(last);
    if (later && later->desc == preferred) return *later;
    const std::optional<Place> part = later ? std::nullopt : part_of_concatenation(last, preferred);
    return part ? *part : fresh_place(preferred, false);
  }

  /// The value that the nodes which alone read this one, one after the other, could leave in its memory.
  Id after_work_in_place(Id value) const {
    // Fusion leaves no longer chains in practice, and the limit keeps planning linear.
    constexpr int kMostNodes = 4;
    for (int count = 0; count < kMostNodes && readers_.of(value).size() == 1 && !destinations_.contains(value);
         ++count) {
      const Node& reader = *readers_.of(value).front();
      const TensorDesc& result = desc_of(reader.results[0]);
      if (!works_in_place(reader) || reader.inputs[0] != value || result.shape != desc_of(value).shape ||
          result.dtype != desc_of(value).dtype)
        break;
      value = reader.results[0];
    }
    return value;
  }

  std::size_t axis_of(const Node& concat) const {
    return ops::checked_axis("concat", "axis", concat.option_or<int64_t>("axis", 0),
                             desc_of(concat.results[0]).rank());
  }

  Place part_of(const Node& concat, const Place& whole, int64_t first, Id input) const {
    Place part{whole.address, desc_of(input)};
    part.desc.strides = whole.desc.strides;
    if (!is_empty(part.desc)) part.address.offset += first * byte_strides(whole.desc)[axis_of(concat)];
    return part;
  }

  /// The value's part of the first concatenation that reads it, if the value is as good there as in `preferred`.
  /// The first value to ask decides the layout of the whole.
  std::optional<Place> part_of_concatenation(Id value, const TensorDesc& preferred) {
    // Kernels slow down on shorter runs by more than the copy would cost.
    constexpr int64_t kLeastRunBytes = 128;
    const std::span<const Node* const> readers = readers_.of(value);
    const auto reader = std::ranges::find_if(readers, [](const Node* node) { return node->is("concat"); });
    if (reader == readers.end() || depth_ == kMostNesting) return std::nullopt;
    const Node& concat = **reader;
    const auto suits = [&](const Place& whole) {
      const TensorDesc part = part_of(concat, whole, 0, value).desc;
      return innermost_axis(part) == innermost_axis(preferred) && run_bytes(part) >= kLeastRunBytes &&
             !readers_.better_for_views(value, part);
    };
    auto whole = wholes_.find(&concat);
    if (whole == wholes_.end()) {
      const Id result = concat.results[0];
      TensorDesc layout = desc_of(result);
      layout.strides = dense_in_order_of(preferred, layout.shape).strides;
      if (!suits({{}, layout})) return std::nullopt;
      ++depth_;
      const Place place = choose_place(concat, result, layout);
      --depth_;
      if (!suits(place)) return std::nullopt;
      whole = wholes_.emplace(&concat, Whole{place}).first;
      int64_t first = 0;
      for (const Id input : concat.inputs) {
        whole->second.firsts.try_emplace(input, first);
        first += desc_of(input).shape[axis_of(concat)];
      }
    }
    if (!suits(whole->second.place)) return std::nullopt;
    return part_of(concat, whole->second.place, whole->second.firsts.at(value), value);
  }

  /// A concatenation that has its place before its turn.
  struct Whole {
    Place place;
    std::unordered_map<Id, int64_t> firsts{};  ///< Where each input starts, along the axis.
  };

  /// A concatenation may be part of another, as in a DenseNet. This limit bounds the recursion.
  static constexpr int kMostNesting = 64;

  const State& graph_;
  const LayoutOptions& options_;
  Readers readers_;
  WeightBudget budget_;
  Program program_;
  std::vector<std::unique_ptr<Place>> places_;
  std::unordered_multimap<Id, Place> outputs_;
  std::unordered_map<Id, Place> destinations_;  ///< Where a value would have to lie to be an output with no copy.
  std::unordered_map<const Node*, Whole> wholes_;
  int depth_ = 0;
};

}  // namespace

Program lay_out(const State& graph, std::span<const TensorDesc> outputs, const LayoutOptions& options) {
  return Placer(graph, outputs, options).take();
}

}  // namespace tilewright::graph
