// What a command line asks for, and how the text of its flags becomes values. These functions throw UsageError.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "npy.h"
#include "tilewright/catalog.h"

namespace tilewright::cli {

/// What the --input-* flags say about one input.
struct InputFlags {
  std::optional<Dims> shape;
  std::optional<ElementType> type;
  std::optional<Dims> strides;
};

enum class Command : std::uint8_t { run, explain, tune, info };
enum class FileFormat : std::uint8_t { by_name, npy, raw };

struct Request {
  Command command = Command::info;
  bool json = false;

  const Operator* op = nullptr;
  /// One per option of the operator. An optional input that is given has an empty description, for make_plan.
  std::vector<OptionValue> options;
  std::vector<std::string_view> input_names;  ///< The required inputs, then the optional ones that are given.
  std::vector<InputFlags> inputs;             ///< One per name.
  PlanOptions how;
  std::optional<int> threads;
  std::optional<std::string> bank_path;
  std::optional<double> tuning_seconds;

  std::vector<std::string> input_paths;
  std::vector<std::string> output_paths;
  FileFormat output_format = FileFormat::by_name;
  std::optional<std::string> trace_path;
};

/// Takes a description for each of the request's inputs.
Plan make_plan(const Request& request, std::span<const TensorDesc> inputs, const PlanOptions& how);

/// "--output-padding" for output_padding.
std::string flag_of(const OptionInfo& option);

/// The enumerator's own name.
std::string_view name_of(OptionKind kind);

/// A flag has no text: that it is given turns its default round. An optional input's text is left to the command.
OptionValue parse_option(const OptionInfo& option, const std::string& text);

/// Takes the text of each time that the option's flag is given.
std::vector<Output> parse_outputs(const OptionInfo& option, std::span<const std::string> texts);

/// Lengths that are not negative.
Dims parse_shape(const std::string& text);

/// Each takes its flag's values, of the form NAME=VALUE for one input or VALUE for all that are not named.
void parse_input_shapes(std::span<const std::string> values, Request& request);
void parse_input_dtypes(std::span<const std::string> values, Request& request);
void parse_input_strides(std::span<const std::string> values, Request& request);

/// There must be one --output for each of the operator's first `results`.
void check_output_count(const Request& request, std::size_t results);

std::string join(std::span<const std::string_view> words);

}  // namespace tilewright::cli
