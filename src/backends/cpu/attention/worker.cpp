#include "backends/cpu/attention/worker.h"

#include <algorithm>
#include <bit>
#include <bitset>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/arena.h"

namespace tilewright::cpu {
namespace {

using Operand = AttentionProblem::Operand;

/// One row of a panel, as a panel of its own.
QueryPanel single_row(const AttentionProblem& problem, QueryPanel panel, int64_t row) {
  const int64_t query = row % panel.queries.count;
  for (const Operand operand : {Operand::q, Operand::mask, Operand::out}) {
    panel.origin[operand] +=
        row / panel.queries.count * problem.group().stride[operand] + query * problem.row_stride[operand];
  }
  return {panel.origin, 1, {panel.queries.first + query, 1}};
}

/// The stride from each of a panel's rows to the next in q, the mask or the result, if it is always the same.
std::optional<int64_t> even_row_stride(const AttentionProblem& problem, const QueryPanel& panel, Operand operand) {
  const std::array axes{Axis{panel.heads, {problem.group().stride[operand]}},
                        Axis{panel.queries.count, {problem.row_stride[operand]}}};
  return even_stride(axes, 0);
}

bool have_same_keys(const QueryPanel& a, const QueryPanel& b) {
  return a.origin[Operand::k] == b.origin[Operand::k] && a.origin[Operand::v] == b.origin[Operand::v];
}

}  // namespace

void AttentionWorker::run(Range tasks) const {
  const AttentionTiling& tiling = design_.tiling;
  std::array<Slot, AttentionDesign::kMostSlots> slots;
  for (int64_t task = tasks.first; task < tasks.end();) {
    const int64_t sharing = std::min(tasks.end() - task, tiling.team_panels() - task % tiling.team_panels());
    const int64_t count = ceil_div(sharing, ceil_div(sharing, design_.slots));
    for (int64_t i = 0; i < count; ++i) {
      slots[i] = slot_at(i, tiling.panel(problem_, tiling.panel_of(task + i)));
      if (tiling.parts() > 1) slots[i].state = partial_states_ + (task + i) * design_.state.bytes();
    }
    attend(tiling.lanes() == ScoreLanes::queries ? Pass::query_lanes : Pass::key_lanes,
           std::span(slots).first(count), tiling.keys_of_part(tiling.part_of(task)));
    for (int64_t i = 0; i < count && tiling.parts() == 1; ++i) write_results(slots[i].panel, slots[i].state, i);
    task += count;
  }
}

void AttentionWorker::merge(int64_t panel_number) const {
  const SoftmaxState& layout = design_.state;
  const QueryPanel panel = design_.tiling.panel(problem_, panel_number);
  const auto state_of = [&](int64_t part) {
    return partial_states_ + design_.tiling.task_of(panel_number, part) * layout.bytes();
  };
  std::byte* const factors = scratch_ + design_.scratch.factors;
  const Accumulators sums = layout.accumulators(state_of(0), panel.rows());
  for (int64_t part = 1; part < design_.tiling.parts(); ++part) {
    const Accumulators others = layout.accumulators(state_of(part), panel.rows());
    design_.loops.unite_shifts(state_of(0), state_of(part), panel.rows(), factors, factors + layout.list_bytes);
    design_.loops.rescale(sums, factors);
    design_.loops.rescale(others, factors + layout.list_bytes);
    design_.add(sums.totals, others.totals, layout.sum_bytes(panel.rows()));
  }
  write_results(panel, state_of(0), 0);
}

AttentionWorker::Slot AttentionWorker::slot_at(int64_t index, const QueryPanel& panel) const {
  const AttentionDesign::Slot& offsets = design_.slot;
  std::byte* const first = scratch_ + design_.scratch.slots + index * offsets.bytes;
  return {panel,
          {first + offsets.queries},
          first + offsets.state,
          offsets.settled ? first + *offsets.settled : nullptr};
}

/// Takes panels of one team through some of the keys.
void AttentionWorker::attend(Pass pass, std::span<Slot> slots, Range keys) const {
  for (Slot& slot : slots) start(pass, slot);
  const int64_t block_keys = design_.tiling.block_keys();
  for (int64_t first = keys.first; first < keys.end(); first += block_keys) {
    const Range block{first, std::min(block_keys, keys.end() - first)};
    // They are fetched only once a panel sees some of them.
    const QueryPanel* fetched_for = nullptr;
    KeyRows k;
    KeyRows v;
    for (Slot& slot : slots) {
      const Visible visible = visible_keys(pass, slot.panel, block);
      if (visible.keys.count == 0) continue;
      if (fetched_for == nullptr || !have_same_keys(*fetched_for, slot.panel)) {
        fetched_for = &slot.panel;
        k = fetch(pass, Operand::k, slot.panel, block);
        v = fetch(pass, Operand::v, slot.panel, block);
      }
      add_block(pass, slot, visible, k.from(visible.keys.first - first), v.from(visible.keys.first - first));
    }
    // No further key can change a NaN.
    if (pass == Pass::careful && std::isnan(number_at(design_.state.accumulators(slots[0].state, 1).totals, 0)))
      break;
  }
  for (Slot& slot : slots) conclude(slot);
}

/// Packs the queries, and clears the shifts and totals.
void AttentionWorker::start(Pass pass, Slot& slot) const {
  const int64_t rows = slot.panel.rows();
  design_.loops.clear_shifts(slot.state, rows);
  std::memset(design_.state.accumulators(slot.state, rows).totals, 0, design_.state.list_bytes);
  const int64_t width = problem_.key_width;
  if (width == 0) return;
  if (pass == Pass::query_lanes) return pack_transposed_queries(slot);
  const Rows packed{slot.queries.data, design_.padded(width)};
  pack_rows(Operand::q, design_.pack_operand, slot.panel, {0, width}, packed);
  scale_queries(packed.data, rows * packed.pitch);
}

void AttentionWorker::pack_transposed_queries(Slot& slot) const {
  const int64_t rows = slot.panel.rows();
  const int64_t width = problem_.key_width;
  BlockIn transposed{};
  if (const auto stride = even_row_stride(problem_, slot.panel, Operand::q)) {
    transposed = {launch_.input(Operand::q) + slot.panel.origin[Operand::q], problem_.column_stride[Operand::q],
                  *stride};
  } else {
    const Rows gathered{scratch_ + design_.scratch.rows, design_.padded(width)};
    pack_rows(Operand::q, design_.copy_operand, slot.panel, {0, width}, gathered);
    transposed = {gathered.data, size_of(problem_.dtype), gathered.pitch};
  }
  const int64_t pitch = design_.padded(rows);
  if (design_.products.scores_in_pairs()) {
    design_.pack_pairs(transposed, width, rows, slot.queries.data, pitch);
    slot.queries.may_flush = design_.are_moderate_bf16(slot.queries.data, width * pitch / design_.number_bytes);
  } else {
    design_.pack_operand(transposed, width, rows, slot.queries.data, pitch);
    scale_queries(slot.queries.data, width * pitch);
  }
}

/// A scale that would lose its digits in a float32 goes in as two factors.
void AttentionWorker::scale_queries(std::byte* queries, int64_t bytes) const {
  constexpr double kSmallestNormal = std::numeric_limits<float>::min();
  if (std::abs(problem_.scale) >= kSmallestNormal) return design_.loops.scale(queries, bytes, problem_.scale);
  design_.loops.scale(queries, bytes, problem_.scale / kSmallestNormal);
  design_.loops.scale(queries, bytes, kSmallestNormal);
}

/// Leaves the whole of a panel's sums in its state.
void AttentionWorker::conclude(Slot& slot) const {
  const SoftmaxState& layout = design_.state;
  const int64_t bytes = layout.sum_bytes(slot.panel.rows());
  if (slot.blocks == 0) std::memset(slot.state + layout.list_bytes, 0, bytes);
  if (slot.settled != nullptr && slot.blocks >= AttentionDesign::kPlainBlocks)
    design_.add(slot.state + layout.list_bytes, slot.settled + layout.list_bytes, bytes);
}

/// Packs some columns of a panel's rows of q or the mask.
void AttentionWorker::pack_rows(Operand operand, PackKernels::Pack pack, const QueryPanel& panel, Range columns,
                                Rows to) const {
  const int64_t column_stride = problem_.column_stride[operand];
  const std::byte* const first = launch_.input(operand) + panel.origin[operand] + columns.first * column_stride;
  for (int64_t head = 0; head < panel.heads; ++head) {
    pack({first + head * problem_.group().stride[operand], problem_.row_stride[operand], column_stride},
         panel.queries.count, columns.count, to.row(head * panel.queries.count), to.pitch);
  }
}

/// A block of K or V, as the pass's kernels can read it.
KeyRows AttentionWorker::fetch(Pass pass, Operand operand, const QueryPanel& panel, Range keys) const {
  const AttentionProducts& products = design_.products;
  const bool is_k = operand == Operand::k;
  const int64_t width = is_k ? problem_.key_width : problem_.value_width;
  if (width == 0) return {};
  const KeyRows rows =
      KeyRows{products.view_of(operand, launch_.input(operand) + panel.origin[operand])}.from(keys.first);
  if (pass == Pass::query_lanes ? products.query_lanes_can_read(operand) : products.key_lanes_can_read(operand))
    return rows;
  const Rows packed{scratch_ + (is_k ? design_.scratch.keys : design_.scratch.values),
                    spread_pitch(design_.padded(width))};
  design_.pack_operand(rows.view, keys.count, width, packed.data, packed.pitch);
  return {{packed.data, packed.pitch, design_.number_bytes}, true};
}

/// Trims a block to the keys that some query of the panel sees, and lays out their part of the mask as the scores
/// will lie. A part that is all zeros is left out.
AttentionWorker::Visible AttentionWorker::visible_keys(Pass pass, const QueryPanel& panel, Range keys) const {
  if (problem_.is_causal) keys.count = std::clamp<int64_t>(panel.queries.end() - keys.first, 0, keys.count);
  if (!problem_.mask_type || keys.count == 0) return {keys, {}};

  const std::optional<int64_t> stride = even_row_stride(problem_, panel, Operand::mask);
  const bool is_one_row = stride == 0;
  ConstRows bias;
  if (stride && problem_.mask_type == sum_dtype(problem_.dtype) &&
      problem_.column_stride[Operand::mask] == design_.number_bytes) {
    bias = {launch_.input(Operand::mask) + panel.origin[Operand::mask] + keys.first * design_.number_bytes,
            *stride};
  } else {
    const Rows packed{scratch_ + design_.scratch.mask_rows, is_one_row ? 0 : design_.padded(keys.count)};
    pack_rows(Operand::mask, design_.pack_mask, is_one_row ? single_row(problem_, panel, 0) : panel, keys, packed);
    bias = {packed.data, packed.pitch};
  }

  const auto [seen, is_all_zeros] = design_.loops.survey(bias, is_one_row ? 1 : panel.rows(), keys.count);
  keys = {keys.first + seen.first, seen.count};
  if (is_all_zeros || seen.count == 0) return {keys, {}};
  bias.data += seen.first * design_.number_bytes;
  if (is_one_row || pass != Pass::query_lanes) return {keys, bias};
  const Rows transposed{scratch_ + design_.scratch.transposed_mask, design_.padded(panel.rows())};
  design_.pack_numbers({bias.data, design_.number_bytes, bias.pitch}, keys.count, panel.rows(), transposed.data,
                       transposed.pitch);
  return {keys, {transposed.data, transposed.pitch}};
}

/// One step of the online softmax.
void AttentionWorker::add_block(Pass pass, Slot& slot, const Visible& visible, KeyRows k, KeyRows v) const {
  constexpr int64_t kPlainBlocks = AttentionDesign::kPlainBlocks;
  const AttentionProducts& products = design_.products;
  const bool query_lanes = pass == Pass::query_lanes;
  const int64_t rows = slot.panel.rows();
  const int64_t keys = visible.keys.count;
  const ScoreBlock block{.scores = {scratch_ + design_.scratch.scores, design_.padded(query_lanes ? rows : keys)},
                         .queries = rows,
                         .keys = keys,
                         .bias = visible.bias,
                         .diagonal = problem_.is_causal ? slot.panel.queries.first + 1 - visible.keys.first : keys,
                         .shifts = slot.state,
                         .scale = query_lanes && products.scores_in_pairs() ? problem_.scale : 1};
  if (problem_.key_width == 0) {
    std::memset(block.scores.data, 0, (query_lanes ? keys : rows) * block.scores.pitch);
  } else if (query_lanes) {
    products.score_query_lanes(slot.queries, k, block);
  } else {
    products.score_key_lanes({slot.queries.data, design_.padded(problem_.key_width)}, k, block);
  }
  if (pass == Pass::careful) redo_overflowed_scores(slot.panel, visible.keys, block);

  const AttentionKernels::Softmax& softmax = query_lanes ? design_.loops.query_lanes : design_.loops.key_lanes;
  const Accumulators sums = design_.state.accumulators(slot.state, rows);
  std::byte* const factors = scratch_ + design_.scratch.factors;
  if (softmax.raise_shifts(block, factors) && slot.blocks > 0) {
    design_.loops.rescale(sums, factors);
    if (slot.settled != nullptr && slot.blocks >= kPlainBlocks)
      design_.loops.rescale(design_.state.accumulators(slot.settled, rows), factors);
  }
  // The few-row kernels leave the padding of a row as it is.
  if (slot.blocks == 0 && !query_lanes) std::memset(sums.values.data, 0, rows * sums.values.pitch);

  if (pass == Pass::careful) {
    weigh_carefully(block, v, sums);
  } else if (softmax.exponentiate(block, 1, sums.totals); query_lanes) {
    products.weigh_query_lanes(block, v, sums.values, slot.blocks > 0);
  } else {
    products.weigh_key_lanes(block, v, sums.values);
  }

  if (++slot.blocks % kPlainBlocks == 0 && slot.settled != nullptr) {
    std::byte* const settled = design_.state.accumulators(slot.settled, rows).totals;
    if (slot.blocks == kPlainBlocks) std::memset(settled, 0, design_.state.sum_bytes(rows));
    design_.settle(settled, sums.totals, design_.state.sum_bytes(rows));
  }
}

/// A score that is not finite is worked out again in long double, whose range no product of elements can leave.
void AttentionWorker::redo_overflowed_scores(const QueryPanel& query, Range keys, const ScoreBlock& block) const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const int64_t width = problem_.key_width;
  const Rows pair{scratch_ + design_.scratch.pair, design_.padded(width)};
  const BlockIn k = design_.products.view_of(Operand::k, launch_.input(Operand::k) + query.origin[Operand::k]);
  for (int64_t key = 0; key < keys.count; ++key) {
    if (std::isfinite(number_at(block.scores.data, key))) continue;
    if (block.bias.data != nullptr && number_at(block.bias.data, key) == -kInfinity) continue;
    pack_rows(Operand::q, design_.pack_operand, query, {0, width}, pair);
    design_.pack_operand(k.from_cell(keys.first + key, 0), 1, width, pair.row(1), pair.pitch);
    long double score = 0;
    for (int64_t i = 0; i < width; ++i)
      score += static_cast<long double>(number_at(pair.row(0), i)) * number_at(pair.row(1), i);
    score *= problem_.scale;
    if (problem_.dtype == DType::f64) {
      reinterpret_cast<double*>(block.scores.data)[key] = static_cast<double>(score);
    } else {
      reinterpret_cast<float*>(block.scores.data)[key] = static_cast<float>(score);
    }
    // The query's result is NaN, whatever the other scores are.
    if (std::isnan(score) || score == kInfinity) return;
  }
}

void AttentionWorker::weigh_carefully(const ScoreBlock& block, KeyRows v, const Accumulators& sums) const {
  std::bitset<kMaxKc + 1> is_seen;
  for (int64_t key = 0; key < block.keys; ++key)
    is_seen[key] = number_at(block.scores.data, key) != -std::numeric_limits<double>::infinity();
  // No weight is above e, so in this unit they add up to less than 1.
  const double unit = 0.25 / static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(problem_.keys)));
  design_.loops.key_lanes.exponentiate(block, unit, sums.totals);
  for (int64_t first = 0, end = 0; first < block.keys; first = end + 1) {
    for (end = first; is_seen[end];) ++end;
    ScoreBlock stretch = block;
    stretch.scores.data += first * design_.number_bytes;
    stretch.keys = end - first;
    if (stretch.keys > 0) design_.products.weigh_key_lanes(stretch, v.from(first), sums.values);
  }
}

/// A sum that is not finite may come from a hidden key, as zero times NaN, or from an overflow that the scale or
/// the division would have undone. A total of zero may come from scores that overflowed to -inf. So each such row
/// is worked out again by a careful pass, in a slot that is no longer needed.
void AttentionWorker::write_results(const QueryPanel& panel, std::byte* state, int64_t free_slot) const {
  const Accumulators sums = design_.state.accumulators(state, panel.rows());
  if (write_rows(panel, sums)) return;
  std::bitset<AttentionTiling::kMostRows> is_doubtful;
  for (int64_t row = 0; row < panel.rows(); ++row) {
    const Accumulators own{sums.totals + row * design_.number_bytes, {sums.values.row(row), sums.values.pitch}, 1};
    is_doubtful[row] = !write_rows(single_row(problem_, panel, row), own);
  }
  for (int64_t row = 0; row < panel.rows(); ++row) {
    if (!is_doubtful[row]) continue;
    Slot slot = slot_at(free_slot, single_row(problem_, panel, row));
    attend(Pass::careful, {&slot, 1}, {0, problem_.keys});
    write_rows(slot.panel, design_.state.accumulators(slot.state, 1));
  }
}

/// Returns whether all the sums are finite, and no total is 0.
bool AttentionWorker::write_rows(const QueryPanel& panel, const Accumulators& sums) const {
  const int64_t width = problem_.value_width;
  const int64_t element_bytes = size_of(problem_.dtype);
  const int64_t column_stride = problem_.column_stride[Operand::out];
  std::byte* const out = launch_.output(0) + panel.origin[Operand::out];
  const std::optional<int64_t> stride = even_row_stride(problem_, panel, Operand::out);
  if (stride && column_stride == element_bytes) return design_.finish(sums, width, {out, *stride});

  const Rows dense{scratch_ + design_.scratch.rows, width * element_bytes};
  const bool is_sound = design_.finish(sums, width, dense);
  design_.result_mover.move(
      BoxAxes()
          .add(panel.heads, problem_.group().stride[Operand::out], panel.queries.count * dense.pitch)
          .add(panel.queries.count, problem_.row_stride[Operand::out], dense.pitch)
          .add(width, column_stride, element_bytes),
      dense.data, out);
  return is_sound;
}

double AttentionWorker::number_at(const std::byte* list, int64_t index) const {
  return problem_.dtype == DType::f64 ? reinterpret_cast<const double*>(list)[index]
                                      : reinterpret_cast<const float*>(list)[index];
}

}  // namespace tilewright::cpu
