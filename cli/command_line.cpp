// Every flag is declared here, the operators' own from their table. The only file that includes CLI11.
#include "command_line.h"

#include <CLI/CLI.hpp>

#include "errors.h"
#include "tilewright/version.h"

namespace tilewright::cli {
namespace {

// Values are kept as text and converted in request.cpp, whose rules do not vary with CLI11's version.
CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& type, const std::string& help,
                      const std::string& group) {
  return app.add_option(name, CLI::callback_t{}, help)->type_name(type)->group(group);
}

CLI::Option* add_repeatable(CLI::App& app, const std::string& name, const std::string& type,
                            const std::string& help, const std::string& group) {
  return add_text(app, name, type, help, group)->take_all();
}

void add_json_flag(CLI::App& app) { app.add_flag("--json")->description("Print JSON"); }

std::optional<std::string> value_of(const CLI::App& app, const std::string& name) {
  const std::vector<std::string>& values = app.get_option(name)->results();
  if (values.size() > 1) throw UsageError(name + ": given more than once");
  return values.empty() ? std::nullopt : std::optional(values.front());
}

std::string upper_case(std::string_view word) {
  std::string upper;
  for (const unsigned char c : word) upper += static_cast<char>(std::toupper(c));
  return upper;
}

void add_run_flags(CLI::App& app, const Operator& op) {
  for (const std::string_view input : op.inputs) {
    app.add_option(upper_case(input), CLI::callback_t{}, "A .npy or raw file; - is the standard input")
        ->type_name("FILE")
        ->expected(1, op.variadic ? -1 : 1)
        ->allow_extra_args(op.variadic)
        ->required();
  }
  add_repeatable(app, "-o,--output", "FILE", "One per result (" + join(op.outputs) + "); - is the standard output",
                 "Files")
      ->required();
  add_text(app, "--output-format", "npy|raw", "By default raw if the name ends in .bin, else npy", "Files");
  add_text(app, "--trace", "FILE", "With a simulated back end, write its estimated timeline, for Perfetto",
           "Files");
  add_repeatable(app, "--input-shape", "[NAME=]INTEGERS", "The shape of a raw file, as in 2,3", "Files");
  add_repeatable(app, "--input-dtype", "[NAME=]DTYPE", "The type of a raw file, or of a .npy file saved as void",
                 "Files");
}

void add_explain_flags(CLI::App& app, Command command) {
  add_repeatable(app, "--input-shape", "[NAME=]INTEGERS", "As in 2,3", "Inputs")->required();
  add_repeatable(app, "--input-dtype", "[NAME=]DTYPE",
                 "By default float32, or the integers that the operator takes", "Inputs");
  add_repeatable(app, "--input-strides", "[NAME=]INTEGERS", "In elements; by default dense and row-major",
                 "Inputs");
  if (command == Command::tune) {
    add_text(app, "--seconds", "NUMBER", "Roughly how long to measure; 1 by default", "Planning");
  } else {
    add_text(app, "--target", "NAME", "The machine to plan for: " + join(target_names()), "Planning");
  }
  add_json_flag(app);
}

// What the help calls an option's value. `explain` reads no files, so there an optional input is given by its
// shape.
std::string type_of(const OptionInfo& option, Command command) {
  if (option.kind == OptionKind::tensor) return command == Command::run ? "FILE" : "SHAPE";
  if (option.kind == OptionKind::outputs) return "FORMAT";
  if (option.kind == OptionKind::epilogue) return "EXPR";
  // Only a fill value is an element, of any type.
  if (option.kind == OptionKind::scalar && option.name != "value") return "NUMBER";
  return upper_case(name_of(option.kind));
}

// A line for each type whose spelling its name does not give away.
std::string spelling_of(std::string_view type) {
  if (type == "MARGINS") {
    return "MARGINS: 1 for every end, 1:2 for before and after every axis, or a pair per axis: 0:0,1:2.\n";
  }
  if (type == "PADDING") {
    return "PADDING: same, valid, 1 for every side, or per spatial axis a number or before:after: 1,0:1.\n";
  }
  if (type == "SCALAR") {
    return "SCALAR: as in 7, -0.5, nan, -inf, 1+2j or true; or an element's memory in hex: bytes:00ff.\n";
  }
  if (type == "EXPR") return "EXPR: as in 'tanh(a * b + 1)' or 'where(a > 0, a, 0.1 * b)'.\n";
  if (type == "FORMAT") {
    return "FORMAT: once per result, a type and any of these: int8,scale=0.5,zero_point=3,relu. Per channel:\n"
           "scale=0.5:0.25. CANN's packed scales: int8,words=0x603f000000.\n";
  }
  return "";
}

void add_operator(CLI::App& parent, Command command, const Operator& op) {
  CLI::App& app = *parent.add_subcommand(std::string(op.name), std::string(op.summary))->group("Operators");
  std::vector<std::string_view> inputs = op.inputs;
  std::string spellings;
  if (op.variadic) {
    inputs = {"x0", "x1", "..."};
    if (command != Command::run) spellings = "Give --input-shape once for each input, in order.\n";
  }
  for (const OptionInfo& option : op.options) {
    if (option.kind == OptionKind::flag) {
      app.add_flag(flag_of(option))
          ->description((option.default_value == OptionValue(true) ? "Turns off: " : "") + option.help)
          ->group("Operator options")
          ->disable_flag_override();
      continue;
    }
    const std::string type = type_of(option, command);
    const auto add = option.kind == OptionKind::outputs ? add_repeatable : add_text;
    add(app, flag_of(option), type, std::string(option.help), "Operator options")->required(option.required);
    spellings += spelling_of(type);
    if (option.kind == OptionKind::tensor) inputs.push_back(option.name);
    if (option.kind == OptionKind::epilogue) {
      add_repeatable(app, "--operand", command == Command::run ? "FILE" : "SHAPE",
                     "Once for each further operand of the epilogue, in order; they are named x1, x2...",
                     "Operator options");
    }
  }
  if (command == Command::run) {
    add_run_flags(app, op);
  } else {
    add_explain_flags(app, command);
  }
  if (command != Command::tune) {
    add_text(app, "--backend", "NAME", "One of those that `tilewright info` lists", "Planning");
    add_text(app, "--strategy", "NAME", "Force one of those that `tilewright explain` lists", "Planning");
  }
  add_text(app, "--bank", "FILE", "The tuned bank; by default TILEWRIGHT_BANK", "Planning");
  add_text(app, "--threads", "INTEGER", "The most threads to use", "Planning");
  app.footer(spellings + "NAME= gives a value to one input (" + join(inputs) +
             "); without it, the value is for all the rest.");
}

int parse_threads(const std::string& text) {
  constexpr std::int64_t kMaxThreads = 1024;  // As for set_num_threads().
  const auto threads = std::get<std::int64_t>(parse_option({.name = "threads", .help = ""}, text));
  if (threads < 1 || threads > kMaxThreads) {
    throw UsageError("--threads: " + text + " is not from 1 to " + std::to_string(kMaxThreads));
  }
  return static_cast<int>(threads);
}

// `text` is the input's file, or else its shape.
void add_optional_input(std::string_view name, const std::string& flag, const std::string& text, Request& request) {
  request.input_names.push_back(name);
  InputFlags& flags = request.inputs.emplace_back();
  if (request.command == Command::run) {
    request.input_paths.push_back(text);
  } else {
    flags.shape = about<UsageError>(flag, [&] { return parse_shape(text); });
  }
}

Request read_operator_flags(const CLI::App& app, Command command) {
  Request request;
  request.command = command;
  request.op = &find_operator(app.get_name());
  std::size_t required = request.op->inputs.size();
  if (command == Command::run) {
    for (const std::string_view input : request.op->inputs) {
      const std::vector<std::string>& paths = app.get_option(upper_case(input))->results();
      request.input_paths.insert(request.input_paths.end(), paths.begin(), paths.end());
    }
    required = request.input_paths.size();
  } else if (request.op->variadic) {
    required = app.get_option("--input-shape")->results().size();
  }
  for (std::size_t i = 0; i < required; ++i) request.input_names.push_back(request.op->input_name(i));
  request.inputs.resize(required);
  for (const OptionInfo& option : request.op->options) {
    if (option.kind == OptionKind::outputs) {
      request.options.emplace_back(parse_outputs(option, app.get_option(flag_of(option))->results()));
      continue;
    }
    const auto text = value_of(app, flag_of(option));
    request.options.push_back(text ? parse_option(option, *text) : OptionValue{});
    if (text && option.kind == OptionKind::tensor) add_optional_input(option.name, flag_of(option), *text, request);
    if (option.kind != OptionKind::epilogue) continue;
    for (const std::string& operand : app.get_option("--operand")->results()) {
      if (!text) throw UsageError("--operand: it needs --epilogue");
      std::vector<TensorDesc>& operands = std::get<Epilogue>(request.options.back()).operands;
      operands.emplace_back();
      add_optional_input(listed_input_name(operands.size()), "--operand", operand, request);
    }
  }
  parse_input_shapes(app.get_option("--input-shape")->results(), request);
  parse_input_dtypes(app.get_option("--input-dtype")->results(), request);
  if (const auto threads = value_of(app, "--threads")) request.threads = parse_threads(*threads);
  request.bank_path = value_of(app, "--bank");
  if (command == Command::tune) return request;
  if (const auto backend = value_of(app, "--backend")) request.how.backend = parse_backend(*backend);
  if (const auto strategy = value_of(app, "--strategy")) request.how.strategy = *strategy;
  return request;
}

Request read_run_flags(const CLI::App& app) {
  Request request = read_operator_flags(app, Command::run);
  request.output_paths = app.get_option("--output")->results();
  request.trace_path = value_of(app, "--trace");
  if (request.trace_path && request.how.backend != Backend::ascend910b_sim &&
      request.how.backend != Backend::ascend950_sim)
    throw UsageError("--trace: it needs --backend ascend910b-sim or ascend950-sim");
  // With several, it takes the plan to tell how many there are.
  if (request.op->outputs.size() == 1) check_output_count(request, 1);
  if (const auto format = value_of(app, "--output-format")) {
    if (*format != "npy" && *format != "raw")
      throw UsageError("--output-format: '" + *format + "' is not npy or raw");
    request.output_format = *format == "npy" ? FileFormat::npy : FileFormat::raw;
  }
  return request;
}

double parse_seconds(const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') throw UsageError("--seconds: '" + text + "' is not a number");
  return seconds;
}

Request read_explain_flags(const CLI::App& app, Command command) {
  Request request = read_operator_flags(app, command);
  request.json = app.count("--json") > 0;
  parse_input_strides(app.get_option("--input-strides")->results(), request);
  if (command == Command::tune) {
    if (const auto seconds = value_of(app, "--seconds")) request.tuning_seconds = parse_seconds(*seconds);
  } else if (const auto target = value_of(app, "--target")) {
    request.how.target = named_target(*target);
  }
  return request;
}

// CLI11 would only say that "a subcommand is required", without the wrong word or the right ones.
void check_subcommands(std::span<const char* const> arguments) {
  const auto word = [arguments](std::size_t i) { return std::string(i < arguments.size() ? arguments[i] : ""); };
  if (word(1).starts_with('-') || word(1) == "info") return;
  if (word(1) != "run" && word(1) != "explain" && word(1) != "tune") {
    throw UsageError("'" + word(1) + "' is not a command; there are: run, explain, tune, info");
  }
  if (word(2) == "-h" || word(2) == "--help") return;
  if (word(2).empty() || word(2).starts_with('-')) {
    throw UsageError("an operator must follow '" + word(1) + "'; `tilewright " + word(1) + " --help` lists them");
  }
  find_operator(word(2));
}

}  // namespace

std::optional<Request> parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Runs Tilewright's tensor operators on files, and explains their plans.", "tilewright");
  app.set_version_flag("--version", "tilewright " + std::string(version()));
  app.require_subcommand(1);
  CLI::App& run = *app.add_subcommand("run", "Run an operator on .npy or raw files")->require_subcommand(1);
  CLI::App& explain =
      *app.add_subcommand("explain", "Show an operator's plan for some shapes")->require_subcommand(1);
  CLI::App& tune = *app.add_subcommand("tune", "Time an operator's plans for some shapes, and bank the best")
                        ->require_subcommand(1);
  CLI::App& info = *app.add_subcommand("info", "Describe this build and this machine");
  add_json_flag(info);
  for (const Operator& op : operators()) {
    add_operator(run, Command::run, op);
    add_operator(explain, Command::explain, op);
    add_operator(tune, Command::tune, op);
  }
  app.footer(
      "Examples:\n"
      "  tilewright run transpose x.npy --perm 1,0 -o y.npy\n"
      "  tilewright explain softmax --input-shape 64,50000 --axis -1\n"
      "  tilewright run softmax --help");

  if (argc < 2) throw UsageError("a command is required\n\n" + app.help());
  check_subcommands({argv, static_cast<std::size_t>(argc)});
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) throw UsageError(error.what() + std::string("; --help lists the arguments"));
    app.exit(error);
    return std::nullopt;
  }

  if (run.parsed()) return read_run_flags(*run.get_subcommands().front());
  if (explain.parsed()) return read_explain_flags(*explain.get_subcommands().front(), Command::explain);
  if (tune.parsed()) return read_explain_flags(*tune.get_subcommands().front(), Command::tune);
  Request request;
  request.json = info.count("--json") > 0;
  return request;
}

}  // namespace tilewright::cli
