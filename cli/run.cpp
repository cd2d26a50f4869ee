#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <list>
#include <set>

#include "commands.h"
#include "errors.h"
#include "input_file.h"
#include "output_file.h"
#include "tilewright/error.h"

namespace tilewright::cli {
namespace {

bool is_raw(const Request& request, std::size_t output) {
  if (request.output_format == FileFormat::by_name) return request.output_paths[output].ends_with(".bin");
  return request.output_format == FileFormat::raw;
}

// Whoever opens a file with one of these names expects another format, and would fail far from the cause.
void check_output_names(const Request& request) {
  constexpr auto kOtherFormats = std::to_array<std::string_view>(
      {".npz",  ".zip", ".gz",   ".bz2",    ".xz",  ".zst",  ".tar", ".pt",   ".pth",     ".safetensors",
       ".onnx", ".pb",  ".pkl",  ".pickle", ".h5",  ".hdf5", ".nc",  ".mat",  ".parquet", ".csv",
       ".tsv",  ".txt", ".json", ".png",    ".jpg", ".jpeg", ".tif", ".tiff", ".wav",     ".raw"});
  if (request.output_format != FileFormat::by_name) return;
  for (const std::string& path : request.output_paths) {
    std::string extension = std::filesystem::path(path).extension();
    for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (std::ranges::count(kOtherFormats, extension) == 0) continue;
    throw UsageError("--output: " + path +
                     " is named as another format, but only .npy and raw files are written; "
                     "end the name in .npy or .bin, or give --output-format");
  }
}

// The library sees only the size of an opaque type, so it would join seconds to days, or bytes in either order.
void check_opaque_types_agree(const Request& request, const std::vector<Array>& inputs) {
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    const ElementType& first = inputs.front().layout.type;
    const ElementType& own = inputs[i].layout.type;
    if (first.dtype != DType::opaque || own.dtype != DType::opaque || own.descr == first.descr) continue;
    throw UsageError(request.input_paths[i] + " has the type " + excerpt(own.descr) + ", but must have that of " +
                     request.input_paths.front() + ", " + excerpt(first.descr));
  }
}

// Only data movement gives opaque results, and they are of its input's type.
ElementType type_of(const TensorDesc& output, const std::vector<Array>& inputs) {
  return output.dtype == DType::opaque ? inputs.front().layout.type : ElementType::of(output.dtype);
}

// Some operators keep their input's memory order. A .npy file can record Fortran's; for any other, and for a raw
// file, the operator is asked for a row-major result.
ArrayLayout layout_in_file(const TensorDesc& output, const ElementType& type, bool raw) {
  const ArrayLayout row_major{type, output.shape, false};
  const ArrayLayout column_major{type, output.shape, true};
  return !raw && output != row_major.desc() && output == column_major.desc() ? column_major : row_major;
}

Plan plan_for_files(const Request& request, const std::vector<Array>& inputs, const PlanOptions& how) {
  std::vector<TensorDesc> descs;
  descs.reserve(inputs.size());
  for (const Array& input : inputs) descs.push_back(input.layout.desc());
  try {
    return make_plan(request, descs, how);
  } catch (const Error& error) {
    // The library knows nothing of files, so cannot say why a tensor that was saved as bfloat16 has no type.
    std::string message = error.what();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].layout.type.plain_void || message.find("opaque") == std::string::npos) continue;
      message += "\n" + request.input_paths[i] + " does not name its type: give it, as in --input-dtype bfloat16";
    }
    throw Error(error.code(), message);
  }
}

std::vector<TensorView> views_of(const std::vector<Array>& arrays) {
  std::vector<TensorView> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.emplace_back(array.elements.bytes().data(), array.layout.desc());
  return views;
}

// Results may share a stream or a device, but in a file the later would replace the earlier.
void check_outputs_differ(const Request& request) {
  namespace fs = std::filesystem;
  std::set<fs::path> files;
  std::vector<std::string> paths = request.output_paths;
  if (request.trace_path) paths.push_back(*request.trace_path);
  for (const std::string& path : paths) {
    std::error_code left_for_writing;
    if (path == "-" || fs::is_other(path, left_for_writing)) continue;
    const fs::path file = fs::weakly_canonical(fs::absolute(path, left_for_writing), left_for_writing);
    if (!file.empty() && !files.insert(file).second) throw UsageError("--output: " + path + " is given twice");
  }
}

// No file is replaced until all are written.
void write_files(const Request& request, const std::vector<Array>& outputs, std::string_view trace) {
  std::list<OutputFile> files;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    OutputFile& file = files.emplace_back(request.output_paths[i]);
    if (!is_raw(request, i)) file.write(format_npy_header(outputs[i].layout));
    file.write(outputs[i].elements.bytes());
    file.close();
  }
  if (request.trace_path) {
    OutputFile& file = files.emplace_back(*request.trace_path);
    // An empty result needs no launch.
    file.write(trace.empty() ? R"({"traceEvents":[]})" : trace);
    file.close();
  }
  for (OutputFile& file : files) file.commit();
}

}  // namespace

void run(const Request& request) {
  check_output_names(request);
  if (request.threads) set_num_threads(*request.threads);
  std::vector<Array> inputs;
  inputs.reserve(request.inputs.size());
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    inputs.push_back(read_array(request.input_paths[i], request.inputs[i]));
  }

  PlanOptions how = request.how;
  const Plan natural = plan_for_files(request, inputs, how);
  check_opaque_types_agree(request, inputs);
  check_output_count(request, natural.outputs().size());
  check_outputs_differ(request);
  std::vector<Array> outputs;
  for (const TensorDesc& desc : natural.outputs()) {
    const ArrayLayout layout = layout_in_file(desc, type_of(desc, inputs), is_raw(request, outputs.size()));
    how.output_strides.push_back(layout.desc().strides);
    outputs.push_back({layout, Buffer(static_cast<std::size_t>(desc.dense_bytes()))});
  }
  Simulation simulation{.wants_trace = request.trace_path.has_value()};
  plan_for_files(request, inputs, how).run(views_of(inputs), views_of(outputs), {.simulation = &simulation});
  write_files(request, outputs, simulation.trace);
}

}  // namespace tilewright::cli
