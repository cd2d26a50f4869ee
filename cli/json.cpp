// The only file that includes nlohmann-json.
#include "json.h"

#include <nlohmann/json.hpp>

#include "request.h"
#include "tilewright/tune.h"
#include "tilewright/version.h"

namespace tilewright::cli {
namespace {

using Json = nlohmann::ordered_json;

template <class Range, class Convert>
Json array_of(const Range& values, const Convert& convert) {
  Json array = Json::array();
  for (const auto& value : values) array.push_back(convert(value));
  return array;
}

template <class Range>
Json names_of(const Range& values) {
  return array_of(values, [](auto value) { return name_of(value); });
}

Json target_json(const Target& target) {
  if (target.cuda)
    return {{"name", target.name},
            {"vector_bytes", target.vector_bytes()},
            {"cores", target.cores},
            {"capability", target.cuda->capability},
            {"l2_bytes", target.cuda->l2_bytes}};
  if (const std::optional<AscendChip>& chip = target.ascend) {
    return {{"name", target.name},
            {"vector_bytes", target.vector_bytes()},
            {"cores", target.cores},
            {"cube_cores", chip->cube_cores},
            {"ub_bytes", chip->ub_bytes},
            {"l1_bytes", chip->l1_bytes},
            {"l0_operand_bytes", chip->l0_operand_bytes},
            {"l0c_bytes", chip->l0c_bytes},
            {"bias_bytes", chip->bias_bytes}};
  }
  return {{"name", target.name},
          {"instruction_set", name_of(target.isa)},
          {"extensions", extensions_of(target)},
          {"vector_bytes", target.vector_bytes()},
          {"cores", target.cores},
          {"l1_bytes", target.l1_bytes},
          {"l2_bytes", target.l2_bytes},
          {"l3_bytes", target.l3_bytes}};
}

Json tensors_json(std::span<const std::string_view> names, std::span<const TensorDesc> descs) {
  Json array = Json::array();
  for (std::size_t i = 0; i < descs.size(); ++i) {
    const TensorDesc& desc = descs[i];
    array.push_back({{"name", names[i]},
                     {"dtype", name_of(desc.dtype)},
                     {"element_bytes", desc.element_bytes()},
                     {"shape", std::vector(desc.shape.begin(), desc.shape.end())},
                     {"strides", std::vector(desc.strides.begin(), desc.strides.end())}});
  }
  return array;
}

Json candidate_json(const Explanation::Candidate& candidate) {
  return {{"name", candidate.name}, {"applies", candidate.applies}, {"reason", candidate.reason}};
}

Json option_json(const OptionInfo& option) {
  return {{"name", option.name},
          {"flag", flag_of(option)},
          {"kind", name_of(option.kind)},
          {"required", option.required},
          {"help", option.help}};
}

Json operator_json(const Operator& op) {
  return {{"name", op.name},         {"summary", op.summary}, {"inputs", op.inputs},
          {"variadic", op.variadic}, {"outputs", op.outputs}, {"options", array_of(op.options, option_json)}};
}

}  // namespace

std::vector<std::string_view> extensions_of(const Target& target) {
  std::vector<std::string_view> names;
  if (target.extensions.avx_vnni) names.emplace_back("avx_vnni");
  if (target.extensions.avx512_vnni) names.emplace_back("avx512_vnni");
  if (target.extensions.avx512_bf16) names.emplace_back("avx512_bf16");
  if (target.extensions.neon_dot) names.emplace_back("neon_dot");
  return names;
}

std::string plan_as_json(const Operator& op, std::span<const std::string_view> input_names, const Plan& plan) {
  const Explanation& explanation = plan.explanation();
  Json tiling = Json::object();
  for (const Explanation::Figure& figure : explanation.tiling) tiling[figure.name] = figure.values;
  const Json json = {{"operator", op.name},
                     {"inputs", tensors_json(input_names, plan.inputs())},
                     {"outputs", tensors_json(op.outputs, plan.outputs())},
                     {"backend", name_of(plan.backend())},
                     {"target", target_json(plan.target())},
                     {"problem", explanation.problem},
                     {"strategy", plan.strategy()},
                     {"tuned", is_tuned(plan)},
                     {"candidates", array_of(explanation.candidates, candidate_json)},
                     {"tiling", tiling},
                     {"workspace_bytes", plan.workspace_bytes()}};
  return json.dump(2);
}

std::string info_as_json() {
  const auto named_target_json = [](std::string_view name) { return target_json(named_target(name)); };
  const Json json = {{"version", version()},
                     {"backends", names_of(backends())},
                     {"instruction_sets", names_of(instruction_sets())},
                     {"threads", get_num_threads()},
                     {"host", target_json(host_target())},
                     {"dtypes", names_of(numeric_dtypes())},
                     {"targets", array_of(target_names(), named_target_json)},
                     {"operators", array_of(operators(), operator_json)}};
  return json.dump(2);
}

}  // namespace tilewright::cli
