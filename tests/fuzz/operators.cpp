// Any arguments give an Error or a plan, quickly. A plan for small tensors then runs, on any bytes.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <new>

#include "core/layout.h"
#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

constexpr int64_t kMostElements = 4096;
constexpr int64_t kMostBytes = int64_t{1} << 22;

// Set only during a call, since libFuzzer's own corpus is larger.
std::atomic<std::size_t> largest_allocation = SIZE_MAX;

struct ScarceMemory {
  ScarceMemory() { largest_allocation = 4 * kMostBytes; }
  ~ScarceMemory() { largest_allocation = SIZE_MAX; }
};

class Arguments {
 public:
  Arguments(const std::uint8_t* data, std::size_t size) : source_(data, size) {}

  int64_t below(std::size_t end) {
    return source_.ConsumeIntegralInRange<int64_t>(0, static_cast<int64_t>(end) - 1);
  }

  /// Mostly small, and else near a power of two or the limits.
  int64_t integer() {
    const int64_t kind = below(256);
    if (kind < 200) return 1 + kind % 8;
    if (kind < 230) return kind - 210;
    if (kind < 252) return (int64_t{1} << below(63)) + below(3) - 1;
    return kind < 254 ? -(int64_t{1} << below(63)) : kind == 254 ? INT64_MIN : INT64_MAX;
  }

  Dims integers(std::size_t count) {
    Dims dims;
    while (dims.size() < count) dims.push_back(integer());
    return dims;
  }

  /// Often like the first, as most operators want.
  TensorDesc tensor() {
    const bool is_alike = first_ && below(4) < 3;
    const DType dtype = is_alike && below(8) < 7 ? first_->dtype : this->dtype();
    Dims shape = is_alike ? first_->shape : integers(below(8) < 7 ? below(6) : below(kMaxRank + 1));
    for (int64_t changes = is_alike && !shape.empty() ? below(4) : 0; changes > 0; --changes)
      shape[below(shape.size())] = integer();
    const TensorDesc desc(dtype, shape, below(4) < 3 ? Dims{} : integers(shape.size()));
    if (!first_) first_ = desc;
    return desc;
  }

  std::vector<TensorDesc> tensors(std::size_t count) {
    std::vector<TensorDesc> all;
    while (all.size() < count) all.push_back(tensor());
    return all;
  }

  OptionValue option(const OptionInfo& info) {
    if (!info.required && below(2) == 0) return {};
    switch (info.kind) {
      case OptionKind::integer: return integer();
      case OptionKind::integers: return below(4) == 3 ? tensor().shape : integers(below(5));
      case OptionKind::word:
        return info.choices.empty() ? word() : std::string(info.choices[below(info.choices.size())]);
      case OptionKind::dtype: return dtype();
      case OptionKind::flag: return true;
      case OptionKind::scalar: return below(2) == 0 ? Scalar(integer()) : Scalar(real());
      case OptionKind::margins: return margins();
      case OptionKind::padding: return below(8) == 7 ? Padding::same() : Padding(margins());
      case OptionKind::tensor: return tensor();
      case OptionKind::reals: return std::vector(below(4), real());
      case OptionKind::expr: return expr(3);
      case OptionKind::epilogue: return Epilogue{expr(3), tensors(below(3))};
      default:
        return std::vector(below(4), Output{dtype(),
                                            std::vector(below(3), static_cast<float>(below(4))),
                                            {static_cast<std::int32_t>(integer())}});
    }
  }

  /// What is left of the input, again and again.
  void fill(std::vector<std::byte>& memory) {
    if (rest_.empty()) rest_ = source_.ConsumeRemainingBytesAsString() + '?';
    for (std::size_t i = 0; i < memory.size(); ++i) memory[i] = static_cast<std::byte>(rest_[i % rest_.size()]);
  }

 private:
  DType dtype() { return below(2) == 0 ? DType::f32 : numeric_dtypes()[below(numeric_dtypes().size())]; }
  double real() {
    return source_.PickValueInArray<double>({0.5, 2.5, -1.5, 1e-300, 1e300, 1e-30, INFINITY, -INFINITY, NAN});
  }

  std::string word() {
    return source_.PickValueInArray({"NC1HWC0", "NDC1HWC0", "FRACTAL_NZ", "FRACTAL_Z", "FRACTAL_Z_3D", ""});
  }

  Expr expr(int depth) {
    if (depth == 0 || below(4) == 0)
      return below(4) < 3 ? Expr::operand(below(3)) : below(2) == 0 ? Expr(real()) : Expr(integer());
    if (below(16) == 15) return expr(depth - 1).cast(dtype());
    const Expr::Function& function = Expr::functions()[below(Expr::functions().size())];
    std::vector<Expr> arguments;
    while (arguments.size() < function.most_arguments) arguments.push_back(expr(depth - 1));
    return Expr::call(function.name, arguments);
  }

  Margins margins() {
    Margins pairs;
    for (int64_t count = 1 + below(5); count > 0; --count) pairs.push_back({integer(), integer()});
    return pairs;
  }

  FuzzedDataProvider source_;
  std::optional<TensorDesc> first_;
  std::string rest_;
};

void run_if_small(const Plan& plan, Arguments& arguments) {
  std::list<std::vector<std::byte>> memory;
  std::vector<TensorView> views;
  for (const auto descs : {plan.inputs(), plan.outputs()}) {
    for (const TensorDesc& desc : descs) {
      const ByteRange range = *byte_range(desc);
      if (desc.elements() > kMostElements || range.end - range.begin > kMostBytes) return;
      arguments.fill(memory.emplace_back(range.end - range.begin));
      views.emplace_back(memory.back().data() - range.begin, desc);
    }
  }
  if (plan.workspace_bytes() > kMostBytes) return;
  std::vector<std::byte> workspace(plan.workspace_bytes());
  plan.run(std::span(views).first(plan.inputs().size()), std::span(views).subspan(plan.inputs().size()),
           {workspace});
}

/// With TILEWRIGHT_FUZZ_SHOW, it prints the call, from which to write a test.
void show(const Operator& op, std::span<const TensorDesc> inputs, std::span<const OptionValue> options) {
  if (std::getenv("TILEWRIGHT_FUZZ_SHOW") == nullptr) return;
  std::string text(op.name);
  for (const TensorDesc& input : inputs) text += "; " + to_string(input);
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (options[i].index() != 0) text += "; " + std::string(op.options[i].name) + " " + option_text(options[i]);
    if (op.options[i].kind != OptionKind::epilogue) continue;
    for (const TensorDesc& operand : inputs_in(options[i])) text += " with " + to_string(operand);
  }
  std::fprintf(stderr, "%s\n", text.c_str());
}

void call(Arguments& arguments) {
  const Operator& op = operators()[arguments.below(operators().size())];
  const std::vector<TensorDesc> inputs = arguments.tensors(op.variadic ? 1 + arguments.below(4) : op.inputs.size());
  std::vector<OptionValue> options;
  while (options.size() < op.options.size()) options.push_back(arguments.option(op.options[options.size()]));
  show(op, inputs, options);
  PlanOptions how;
  if (arguments.below(2) == 1) how.target = Target{"tiny", instruction_sets().back(), 1, 2048, 8192, 4096};
  Plan plan = op.plan(inputs, options, how);
  if (arguments.below(2) == 1) {
    const auto& candidates = plan.explanation().candidates;
    how.strategy = candidates[arguments.below(candidates.size())].name;
    plan = op.plan(inputs, options, how);
  }
  run_if_small(plan, arguments);
}

}  // namespace
}  // namespace tilewright

// A long FFT rightly needs large tables. Where memory runs out the library must give an Error, but ASan would
// abort.
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return bytes > tilewright::largest_allocation ? nullptr : std::malloc(bytes);
}
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  void* memory = nullptr;
  if (bytes > tilewright::largest_allocation) return nullptr;
  return posix_memalign(&memory, std::max(static_cast<std::size_t>(alignment), sizeof memory), bytes) == 0
             ? memory
             : nullptr;
}
void* operator new(std::size_t bytes) {
  if (void* const memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (void* const memory = operator new(bytes, alignment, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const tilewright::ScarceMemory scarce;
  tilewright::Arguments arguments(data, size);
  tilewright::call(arguments);
  return 0;
} catch (const tilewright::Error&) {
  return 0;
}
