#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/simulation.h"
#include "tilewright/target.h"
#include "tilewright/tensor.h"
#include "tilewright/threads.h"

namespace tilewright {

enum class Backend : std::uint8_t {
  cpu,             ///< SIMD kernels on a thread pool.
  reference,       ///< Obvious, slow loops in high precision: what the others are tested against.
  ascend910b_sim,  ///< Ascend C kernels for the 910B, on a checking simulator.
  ascend950_sim,   ///< The same for the 950.
  cuda,            ///< NVIDIA GPUs. Tensors in the CPU's memory are copied there and back.
};

/// The back ends of this build.
std::span<const Backend> backends();
std::string_view name_of(Backend backend);
Backend parse_backend(std::string_view name);

struct PlanOptions {
  std::optional<Backend> backend{};  ///< By default, the one of `target`, or else cpu.
  std::optional<Target> target{};    ///< By default, host_target(), cuda_target() or the simulated chip.
  std::string strategy{};            ///< Forces one that applies. Names may change between releases.
  /// One entry per output, in elements. If left out, outputs are dense, in the order their operator documents.
  std::vector<Dims> output_strides{};
  /// Starts the pool's threads now, so that the first run need not. Turn it off if the runs will have an Executor.
  bool start_threads = true;
  /// Says that Plan::with_constant_weight will follow, so the time to pack the weight does not count. The strategy,
  /// and so the rounding, may then be another. A graph says this of its constant weights.
  bool expects_constant_weight = false;
  /// A convolution may pack its weight into a form that is faster, and up to ten times as large. It does so only
  /// within this many bytes.
  std::int64_t most_packed_bytes = std::numeric_limits<std::int64_t>::max();
};

class Plan;

/// Is told of each step of a graph's plan, on the thread that runs it, in order to time or trace the steps.
class StepObserver {
 public:
  virtual ~StepObserver() = default;
  /// `step` is the plan of one operator.
  virtual void before(const Plan& step) = 0;
  /// Not called for a step that throws.
  virtual void after(const Plan& step) = 0;
};

struct RunContext {
  /// At least Plan::workspace_bytes(), at any address. With it, a run allocates nothing; without it, the calling
  /// thread's own scratch memory is used. (A run does start the pool's threads if they are missing, as after a
  /// fork, and a simulator allocates as it likes.) It lies where the tensors do.
  std::span<std::byte> workspace{};
  void* stream = nullptr;            ///< A cudaStream_t. The other back ends ignore it.
  Executor* executor = nullptr;      ///< By default, the library's pool.
  Simulation* simulation = nullptr;  ///< For simulated back ends; the others ignore it.
  StepObserver* observer = nullptr;  ///< For a graph's plan; the others ignore it.
};

/// Why a plan is as it is. The names and texts in it may change between releases.
struct Explanation {
  struct Candidate {
    std::string name;
    bool applies = false;  ///< Whether it can be forced.
    std::string reason;    ///< Why it declined, or was passed over although it applies; else empty.
  };
  struct Figure {
    std::string name;
    std::vector<std::int64_t> values;
  };

  std::string problem;                ///< What is left after checking and simplifying.
  std::vector<Candidate> candidates;  ///< All the back end's strategies for this operator, in the order tried.
  std::vector<Figure> tiling;         ///< Tile and tail sizes, the split over cores, and the like.
};

namespace detail {
struct PlanState;
const PlanState& state_of(const Plan& plan) noexcept;
}  // namespace detail

/// An operator, bound to types, shapes and strides, with its strategy chosen and its work cut into tiles.
/// Immutable, cheap to copy, and safe to run from many threads at once. The plan_* functions remember their
/// latest results, so asking again for the same plan costs one look-up.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const detail::PlanState> state) noexcept;
  // No move operations, so that a Plan is never empty.
  Plan(const Plan&) = default;
  Plan& operator=(const Plan&) = default;
  ~Plan() = default;

  std::string_view op() const noexcept;
  std::span<const TensorDesc> inputs() const noexcept;
  std::span<const TensorDesc> outputs() const noexcept;
  Backend backend() const noexcept;
  const Target& target() const noexcept;
  std::string_view strategy() const noexcept;
  std::size_t workspace_bytes() const noexcept;
  const Explanation& explanation() const noexcept;
  /// All of the above, as text for people.
  std::string explain() const;

  /// For a convolution, or for matmul and its `b`: the same plan, holding a packed copy of `weight`, which is no
  /// longer among its inputs. It gives the same bits in less time.
  Plan with_constant_weight(const TensorView& weight, const RunContext& context = {}) const;

  /// The tensors must match inputs() and outputs(). An output whose range of addresses meets an input's is
  /// refused, unless it is that very input and the operator says that it works in place.
  void run(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
           const RunContext& context = {}) const;
  void run(std::initializer_list<TensorView> inputs, std::initializer_list<TensorView> outputs,
           const RunContext& context = {}) const {
    run(std::span(inputs.begin(), inputs.size()), std::span(outputs.begin(), outputs.size()), context);
  }

 private:
  friend const detail::PlanState& detail::state_of(const Plan& plan) noexcept;

  std::shared_ptr<const detail::PlanState> state_;
};

}  // namespace tilewright
