#include "graph/buffers.h"

#include <algorithm>
#include <vector>

#include "core/fail.h"
#include "plan/plan_state.h"

namespace tilewright::graph {
namespace {

/// The storage that the step's first result can take over, given the last step of each storage.
std::optional<std::size_t> overwritten_storage(const Program& program, std::size_t time,
                                               std::span<const std::size_t> last_steps) {
  const Step& step = program.steps[time];
  const Address result = step.outputs().front();
  const detail::PlanState& plan = detail::state_of(step.plan);
  const auto is_allowed = [&](std::size_t i) {
    return i < plan.signature.in_place_inputs() ||
           (i + 1 == step.inputs().size() && plan.kernel->may_overwrite_last_operand());
  };
  const auto is_the_result = [&](std::size_t i) {
    return is_allowed(i) && step.operands[i].offset == result.offset &&
           step.plan.inputs()[i] == step.plan.outputs()[0];
  };
  for (const Address& input : step.inputs()) {
    const Storage& storage = program.storages[input.storage];
    bool is_free = storage.bytes > 0 && storage.kind == Storage::Kind::buffer &&
                   last_steps[input.storage] == time && storage.bytes == program.storages[result.storage].bytes;
    for (std::size_t i = 0; is_free && i < step.operands.size(); ++i)
      is_free = step.operands[i].storage != input.storage || is_the_result(i);
    if (is_free) return input.storage;
  }
  return std::nullopt;
}

}  // namespace

// The largest first, each in the lowest gap that holds it.
int64_t place_buffers(std::span<Buffer> buffers) {
  // The buffers that are placed are listed for each period of so many steps, so a buffer meets only its neighbours.
  constexpr std::size_t kPeriod = 16;
  std::vector<Buffer*> by_size;
  std::vector<std::vector<const Buffer*>> periods;
  for (Buffer& buffer : buffers) {
    buffer.offset = 0;
    if (buffer.bytes > 0) by_size.push_back(&buffer);
    periods.resize(std::max(periods.size(), buffer.last_step / kPeriod + 1));
  }
  std::ranges::stable_sort(by_size, std::greater{}, &Buffer::bytes);
  std::vector<const Buffer*> neighbours;
  int64_t total = 0;
  for (Buffer* const buffer : by_size) {
    neighbours.clear();
    for (std::size_t period = buffer->first_step / kPeriod; period <= buffer->last_step / kPeriod; ++period) {
      for (const Buffer* const other : periods[period]) {
        const std::size_t meeting = std::max(other->first_step, buffer->first_step);
        if (meeting / kPeriod == period && meeting <= std::min(other->last_step, buffer->last_step))
          neighbours.push_back(other);
      }
      periods[period].push_back(buffer);
    }
    std::ranges::sort(neighbours, {}, &Buffer::offset);
    for (const Buffer* const other : neighbours) {
      if (buffer->offset + buffer->bytes <= other->offset) break;
      buffer->offset = std::max(buffer->offset, round_up(other->offset + other->bytes, kWorkspaceAlignment));
    }
    total = std::max(total, buffer->offset + buffer->bytes);
    if (total > kMaxBytes) fail("graph", "the tensors that are needed at once come to more than 2^60 bytes");
  }
  return total;
}

Workspace::Workspace(const Program& program, std::span<const int64_t> scratch_bytes) {
  std::vector<std::size_t> last_steps(program.storages.size());
  std::vector<Buffer> buffers;
  for (std::size_t time = 0; time < program.steps.size(); ++time) {
    for (const Address& operand : program.steps[time].operands) last_steps[operand.storage] = time;
    buffers.push_back({scratch_bytes[time], time, time});
  }
  std::vector<std::optional<std::size_t>> buffer_of(program.storages.size());
  for (std::size_t time = 0; time < program.steps.size(); ++time) {
    const std::span<const Address> results = program.steps[time].outputs();
    for (const Address& result : results) {
      const Storage& storage = program.storages[result.storage];
      if (storage.kind != Storage::Kind::buffer || buffer_of[result.storage]) continue;
      const auto overwritten =
          &result == results.data() ? overwritten_storage(program, time, last_steps) : std::nullopt;
      const std::size_t buffer = overwritten ? buffer_of[*overwritten].value() : buffers.size();
      if (!overwritten) buffers.push_back({storage.bytes, time});
      buffers[buffer].last_step = last_steps[result.storage];
      buffer_of[result.storage] = buffer;
    }
  }
  bytes = place_buffers(buffers);
  for (const std::optional<std::size_t> buffer : buffer_of)
    storage_offsets.push_back(buffer ? buffers[*buffer].offset : 0);
  for (std::size_t time = 0; time < program.steps.size(); ++time) scratch_offsets.push_back(buffers[time].offset);
}

}  // namespace tilewright::graph
