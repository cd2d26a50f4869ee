// What a planner makes of a Problem: a few kernel launches, each with its tiling key, tiling data and block count.
#pragma once

#include <cstring>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "backends/ascend/tiling/entries.h"
#include "backends/ascend/tiling/grid.h"
#include "plan/strategy.h"
#include "plan/tile_grid.h"

namespace tilewright::ascend {

/// A place in global memory, before there are pointers.
struct Address {
  enum class Space : std::uint8_t { none, input, last_input, output, scratch, constants, packed_weight, tables };

  Space space = Space::none;
  std::size_t index = 0;
  int64_t offset = 0;

  static constexpr Address input(std::size_t index) { return {Space::input, index}; }
  static constexpr Address output(std::size_t index) { return {Space::output, index}; }
  /// The launch's own.
  static constexpr Address tables() { return {Space::tables}; }
  constexpr Address operator+(int64_t bytes) const { return {space, index, offset + bytes}; }
};

enum class Memory : std::uint8_t { ub, l1, l0a, l0b, l0c, bias };
inline constexpr std::size_t kMemories = 6;

int64_t capacity_of(const AscendChip& chip, Memory memory);
std::string_view name_of(Memory memory);
std::string_view name_of(Entry entry);

/// Thrown by whatever finds, deep in a plan, that the back end cannot do it.
struct Refusal {
  std::string_view reason;
};

struct Step {
  struct Reserved {
    std::string_view name;
    Memory memory;
    Buffer buffer;
  };

  Entry entry;
  std::uint64_t key = 0;
  std::vector<Address> addresses{};
  std::vector<int64_t> tiling{};
  std::vector<Reserved> buffers{};
  int64_t blocks = 1;
  int64_t table_bytes = 0;
  /// Writes the tables, over zeros. Only the chosen strategy's are made.
  std::function<void(std::byte*)> write_tables{};

  /// Its size is rounded up to the memory's unit. Without bytes there is none.
  Buffer reserve(std::string_view name, int64_t count, int64_t bytes, Memory memory = Memory::ub);
  /// Returns where they start, in bytes.
  int64_t add_table(int64_t bytes, std::function<void(std::byte*)> write);

  template <class Data>
  void set_tiling(const Data& data) {
    static_assert(sizeof(Data) % sizeof(int64_t) == 0 && offsetof(Data, grid) == 0);
    tiling.resize(sizeof(Data) / sizeof(int64_t));
    std::memcpy(tiling.data(), &data, sizeof data);
  }

  Grid grid() const;
  int64_t bytes_in(Memory memory) const;
  bool fits(const AscendChip& chip) const;
  bool is_on_cube() const { return entry == Entry::conv || entry == Entry::dft; }
};

struct Program {
  explicit Program(const Target& target) : chip(*target.ascend), vector_cores(target.cores) {}

  bool is_950() const { return chip.arch == AscendArch::a950; }
  /// Deals its tiles out to the cores.
  void add(Step step);
  /// A part of the workspace.
  Address scratch(int64_t bytes);
  Address constant(std::span<const std::byte> bytes);

  AscendChip chip;
  int64_t vector_cores;
  std::vector<Step> steps;
  std::vector<Step> packing;  ///< From the weight, as input 0, to the packed weight.
  int64_t packed_bytes = 0;
  Range weight_span;  ///< The bytes that it lies in, from its first element.
  std::vector<int64_t> scratch_bytes;
  std::vector<std::byte> constants;
};

/// A strategy's whole work. It may also throw a Refusal.
template <class Problem>
using Planner = Verdict (*)(const Problem&, Program&);

/// Runs its launches on the simulator.
class ProgramKernel final : public Kernel {
 public:
  explicit ProgramKernel(Program program);

  void run(const Launch& launch) const override;
  void pack(const std::byte* weight, std::byte* packed, const Launch& launch) const override;
  int64_t workspace_bytes() const override { return scratch_offsets_.back(); }
  int64_t packed_bytes() const override { return program_.packed_bytes; }
  int64_t table_bytes() const override;
  Tiling tiling() const override;

  const Program& program() const { return program_; }

 private:
  using Tables = std::vector<std::vector<std::byte>>;
  class Memories;

  void run_steps(const std::vector<Step>& steps, const Tables& tables, const Memories& memories,
                 Simulation* simulation) const;

  Program program_;
  Tables tables_;
  Tables packing_tables_;
  std::vector<int64_t> scratch_offsets_{0};
};

template <class Problem, Planner<Problem> kPlan>
constexpr Strategy<Problem> strategy(std::string_view name) {
  const auto consider = [](const Problem& problem, const Target& target) {
    if constexpr (requires { problem.epilogue; }) require_basic("ascend", problem.epilogue);
    if constexpr (requires { problem.prologue; }) require_unfused("ascend", problem);
    try {
      Program program(target);
      return kPlan(problem, program);
    } catch (const Refusal& refusal) {
      return Verdict::cannot(refusal.reason);
    }
  };
  const auto build = [](const Problem& problem, const Target& target) -> std::unique_ptr<Kernel> {
    Program program(target);
    kPlan(problem, program);
    return std::make_unique<ProgramKernel>(std::move(program));
  };
  return {name, consider, build};
}

}  // namespace tilewright::ascend
