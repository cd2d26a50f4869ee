// Random graphs, made of single nodes and of the patterns that the passes look for.
#include <map>

#include "graph/graphs.h"

namespace tilewright::testing {
namespace {

using Value = Graph::Value;
using Options = std::vector<Graph::Option>;

/// All its values have four axes. Most are float64, so that rounding stays small however the nodes compound it.
class RandomGraph {
 public:
  explicit RandomGraph(Random& random) : random_(random) {
    // Sixteen channels are enough for a convolution to choose its layout, and to write into a concatenation.
    const Dims shape{random.between(1, 2), channels(), random.between(1, 5), random.between(2, 5)};
    values_.push_back(graph.input({DType::f64, shape, random_strides(random, shape, Role::output)}));
    for (std::int64_t left = random.between(1, 12); left > 0; --left) values_.push_back(next_value());
    for (Value value = values_.back();; value = any_value()) {
      const Dims lengths = shape_of(value);
      graph.output(value,
                   random.one_in(3) ? std::optional(random_strides(random, lengths, Role::output)) : std::nullopt);
      if (random.one_in(2)) break;
    }
    if (random.one_in(8)) add_quantized_outputs();
    if (random.one_in(20)) add_normalised_output();
  }

  Graph graph;

 private:
  Dims shape_of(Value value) const { return graph.desc(value).shape; }
  std::int64_t channels() { return random_.one_in(3) ? 16 : random_.between(1, 4); }
  Value any_value() { return values_[random_.between(0, std::ssize(values_) - 1)]; }
  Value constant(const Dims& shape) { return random_constant(graph, random_, DType::f64, shape); }
  Value weight(const Dims& shape) { return random_.one_in(4) ? graph.input({DType::f64, shape}) : constant(shape); }
  Value formula(const std::string& text, const std::vector<Value>& operands) {
    return graph.add("elementwise", operands, {{"expr", text}});
  }
  Value reshape(Value x, const Dims& shape) { return graph.add("reshape", {x}, {{"shape", shape}}); }
  Value transpose(Value x, const Dims& perm) { return graph.add("transpose", {x}, {{"perm", perm}}); }

  /// An earlier value of that shape, or a weight that is broadcast to it.
  Value partner(Dims shape) {
    const Value earlier = any_value();
    if (shape_of(earlier) == shape) return earlier;
    const std::int64_t kept = random_.between(-2, 3);
    for (std::int64_t axis = 0; axis < 4; ++axis) {
      if (kept >= 0 ? axis != kept : random_.one_in(2)) shape[axis] = 1;
    }
    return weight(shape);
  }

  Value next_value() {
    const Value x = random_.one_in(4) ? any_value() : values_.back();
    const bool may_grow = graph.desc(x).elements() < 600;
    switch (random_.between(0, may_grow ? 7 : 3)) {
      case 0: return view(x);
      case 1:
      case 2: return elementwise(x);
      case 3: return norm(x);
      case 4: return convolution(x);
      case 5: return concatenation(x);
      case 6: return linear(x);
      default: return attention(x);
    }
  }

  Value view(Value x) {
    const Dims s = shape_of(x);
    const std::int64_t axis = random_.between(0, 3);
    switch (random_.between(0, 4)) {
      case 0:
        if (random_.one_in(3)) x = transpose(x, random_.permutation(4));
        return transpose(x, random_.one_in(3) ? Dims{0, 1, 2, 3} : random_.permutation(4));
      case 1: return graph.add("permute", {x}, {{"order", random_.permutation(4)}});
      case 2:
        return reshape(
            x, random_.pick({Dims{s[0], s[1], 1, -1}, Dims{1, -1, s[2], s[3]}, Dims{s[3], s[1], s[2], s[0]}}));
      case 3: return graph.add("broadcast_to", {x}, {{"shape", Dims{s[0] == 1 ? 2 : s[0], s[1], s[2], s[3]}}});
      default:
        return graph.add("slice", {x},
                         {{"axis", axis},
                          {"start", random_.between(0, s[axis] - 1)},
                          {"step", random_.pick<std::int64_t>({1, 1, 2, -1})}});
    }
  }

  Value elementwise(Value x) {
    switch (random_.between(0, 5)) {
      case 0: return graph.add(random_.pick({"relu", "silu"}), {x});
      case 1: return formula(random_.pick({"tanh(a)", "leaky_relu(a, 0.25)", "a * 0.5 + 1"}), {x});
      case 2: return formula("a * b", {formula("a / 2", {x}), formula("1 + erf(a / 1.4142135623730951)", {x})});
      case 3: return formula("a * b", {x, constant({})});
      default:
        return formula(random_.pick({"a + b", "a * b", "b - a", "maximum(a, b)"}), {x, partner(shape_of(x))});
    }
  }

  Value batch_norm(Value x) {
    const Dims each{shape_of(x)[1]};
    Options options{{"mean", weight(each)}, {"variance", formula("a * a", {weight(each)})}, {"eps", 0.5}};
    if (!random_.one_in(3)) options.emplace_back("weight", weight(each));
    if (!random_.one_in(3)) options.emplace_back("bias", weight(each));
    return graph.add("batch_norm", {x}, options);
  }

  Value norm(Value x) {
    const Dims s = shape_of(x);
    const Options along{{"axes", random_.between(0, 3)}, {"keepdims", true}};
    switch (random_.between(0, 5)) {
      case 0:
        return graph.add("group_norm", {x}, {{"groups", 1}, {"eps", 0.1}, {"return_stats", random_.one_in(2)}});
      case 1: return graph.add("max_pool", {x}, {{"kernel", 2}, {"ceil_mode", true}, {"padding", Padding::same()}});
      case 2: return graph.add("softmax", {x}, {{"axis", random_.between(0, 3)}});
      case 3: {
        const Value merged = reshape(x, {1, s[0] * s[1], s[2], s[3]});
        return reshape(graph.add("batch_norm", {merged}, {{"weight", weight({s[0] * s[1]})}, {"eps", 0.1}}), s);
      }
      case 4: return formula("a * rsqrt(b + 0.5)", {x, graph.add("mean", {formula("a * a", {x})}, along)});
      default:
        const auto centred = [&] { return formula("a - b", {x, graph.add("mean", {x}, along)}); };
        const Value variance = graph.add("mean", {formula("a ** 2", {centred()})}, along);
        return formula("a / sqrt(b + 0.5)", {centred(), variance});
    }
  }

  Value convolution(Value x) {
    if (shape_of(x)[1] == 16 && random_.one_in(3)) x = graph.add("concat", {elementwise(x), x}, {{"axis", 1}});
    const std::int64_t inputs = shape_of(x)[1];
    const std::int64_t outputs = channels();
    const auto margin = [&] { return Margin{random_.between(0, 2), random_.between(0, 2)}; };
    if (inputs < 16 && random_.one_in(4)) x = graph.add("resize", {x}, {{"scale", 2}});
    if (inputs == 16 && random_.one_in(2)) x = elementwise(x);
    if (random_.one_in(3)) {
      const std::string mode = random_.one_in(2) ? random_.pick({"edge", "reflect"}) : "constant";
      x = graph.add("pad", {x}, {{"pads", Margins{{}, {}, margin(), margin()}}, {"mode", mode}});
    }
    const Value y = random_.one_in(4)
                        ? graph.add("conv_transpose", {x, weight({inputs, inputs == 16 ? 2 : outputs, 2, 1})},
                                    {{"stride", Dims{2, 1}}, {"groups", inputs == 16 ? 2 : 1}})
                        : graph.add("conv", {x, weight({outputs, inputs, 3, 3})},
                                    {{"padding", 1}, {"bias", weight({outputs})}});
    return random_.one_in(2) ? batch_norm(y) : y;
  }

  Value concatenation(Value x) {
    const std::int64_t axis = random_.one_in(2) ? 1 : random_.between(0, 3);
    std::vector parts{x};
    for (int tries = 0; tries < 3; ++tries) {
      const Value other = random_.one_in(2) ? any_value() : elementwise(x);
      Dims shape = shape_of(other);
      shape[axis] = shape_of(x)[axis];
      if (shape == shape_of(x)) parts.insert(parts.begin() + random_.between(0, std::ssize(parts)), other);
    }
    const Value joined = graph.add("concat", parts, {{"axis", axis}});
    if (!random_.one_in(3)) return joined;
    parts.push_back(elementwise(graph.add("amax", {joined}, {{"axes", axis}, {"keepdims", true}})));
    return graph.add("concat", parts, {{"axis", axis}});
  }

  Value linear(Value x) {
    Dims shape = shape_of(x);
    const Value matrix = transpose(weight({random_.between(1, 5), shape[3]}), {1, 0});
    const Value rows = reshape(x, {-1, shape[3]});
    shape[3] = shape_of(matrix)[1];
    return reshape(graph.add("matmul", {rows, matrix}), shape);
  }

  Value attention(Value x) {
    const Dims s = shape_of(x);
    const Value q = formula("tanh(a)", {x});
    Value k = q;
    if (random_.one_in(3)) {
      const Value one_head = reshape(graph.add("slice", {q}, {{"axis", 1}, {"stop", 1}}), {s[0], 1, 1, s[2], s[3]});
      k = reshape(graph.add("broadcast_to", {one_head}, {{"shape", Dims{s[0], 1, s[1], s[2], s[3]}}}), s);
      return graph.add("attention", {q, k, k});
    }
    const Dims square{s[0], s[1], s[2], s[2]};
    const auto product = [&](Value a, Value b, const Dims& shape) {
      const auto stack = [&](Value value) { return reshape(value, {-1, shape_of(value)[2], shape_of(value)[3]}); };
      return reshape(graph.add("matmul", {stack(a), stack(b)}), shape);
    };
    Value scores = product(random_.one_in(3) ? formula("a * -0.5", {q}) : q, transpose(k, {0, 1, 3, 2}), square);
    for (std::int64_t left = random_.between(0, 3); left > 0; --left) {
      const Value mask = weight({s[2], s[2]});
      if (random_.one_in(4)) {
        const Value apart = reshape(scores, {s[1], 1, s[0], s[2], s[2]});
        scores = reshape(formula("a + b", {apart, weight({s[0], 1, s[2]})}), square);
      }
      scores = random_.one_in(3)   ? formula("a / 4", {scores})
               : random_.one_in(2) ? formula("a + b", {mask, scores})
                                   : formula("where(a, b, -inf)", {formula("a > -2", {mask}), scores});
    }
    return product(graph.add("softmax", {scores}, {{"masked", "zero"}}), x, s);
  }

  /// A convolution gathers statistics only in float32, and only of large planes.
  void add_normalised_output() {
    const auto conv = [&](Value x, const Dims& filters) {
      return graph.add("conv", {x, random_constant(graph, random_, DType::f32, filters)},
                       {{"padding", Padding::same()}});
    };
    const Value y = conv(graph.input({DType::f32, {random_.between(1, 2), 2, 24, 23}}), {16, 2, 1, 3});
    const Value norm = random_.one_in(2)
                           ? graph.add("batch_norm", {y})
                           : graph.add("group_norm", {y}, {{"groups", random_.pick<std::int64_t>({1, 4, 16})}});
    graph.output(conv(graph.add(random_.pick({"relu", "silu"}), {norm}), {2, 16, 1, 3}));
  }

  void add_quantized_outputs() {
    const Value x = graph.input({DType::i8, {1, 3, 4, 4}});
    const Value sums =
        graph.add("quantized_conv_transpose", {x, random_constant(graph, random_, DType::i8, {3, 2, 3, 3})},
                  {{"outputs", std::vector<Output>{{.dtype = DType::i32, .relu = random_.one_in(3)}}}});
    for (std::int64_t left = random_.between(1, 3); left > 0; --left) {
      const Output output{
          .dtype = random_.pick({DType::i8, DType::u8, DType::f16}), .scale = {0.3F}, .relu = random_.one_in(2)};
      graph.output(graph.add("quantize", {sums}, {{"output", std::vector{output}}}));
    }
    if (random_.one_in(4)) graph.output(sums);
  }

  Random& random_;
  std::vector<Value> values_;
};

TEST(Graphs, RandomOnesGiveTheSameResultsWithAndWithoutEachPass) {
  const std::vector<std::string_view> names = graph_passes();
  std::map<std::string, int> changes;
  int cases = 0;
  for_random_cases(400, [&](Random& random) {
    ++cases;
    const Graph graph = RandomGraph(random).graph;
    expect_same_results(graph, kNoPasses);
    expect_same_results(graph, {}, {.target = tiny_target(instruction_sets().back())});
    expect_same_results(graph, {}, {.backend = Backend::reference});
    const std::string optimized = to_string(optimized_for_cpu(graph));
    for (const std::string_view name : names) {
      std::vector<std::string> others(names.begin(), names.end());
      std::erase(others, name);
      const bool matters = to_string(optimized_for_cpu(graph, {others})) != optimized;
      changes[std::string(name)] += static_cast<int>(matters);
      if (!matters || !random.one_in(3)) continue;
      expect_same_results(graph, {others});
      expect_same_results(graph, {std::vector{std::string(name)}});
    }
  });
  for (const auto& [pass, count] : changes) EXPECT_TRUE(count > 0 || cases == 1) << pass;
}

}  // namespace
}  // namespace tilewright::testing
