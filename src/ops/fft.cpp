#include "ops/fft.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace tilewright {
namespace {

// Far beyond any memory. It keeps tables of a length's square root quick to make, and their indices in 32 bits.
constexpr int64_t kLongestTransform = int64_t{1} << 40;

struct Request {
  std::string_view op;
  FftKind kind;
  bool inverse;
  FftOptions options;
};

std::vector<std::size_t> checked_axes(const Request& request, std::size_t rank) {
  const std::string_view op = request.op;
  const auto& [s, given, norm] = request.options;
  if (s && (given ? s->size() != given->size() : s->size() > rank)) {
    fail(op, "s is ", *s, ", but must have ",
         given ? concat("an entry for each of the axes ", *given) : concat("at most ", rank, " entries"));
  }
  std::vector<std::size_t> axes;
  for (std::size_t axis = s ? rank - s->size() : 0; !given && axis < rank; ++axis) axes.push_back(axis);
  for (const int64_t entry : given.value_or(Dims{})) {
    if (rank == 0) fail(op, "x has no axes, so it has none to transform, but axes is ", *given);
    const std::size_t axis = ops::checked_axis(op, "an entry of axes", entry, rank);
    if (std::ranges::count(axes, axis) > 0) fail(op, "axes is ", *given, ", but must not name an axis twice");
    axes.push_back(axis);
  }
  if (axes.empty() && request.kind != FftKind::complex) fail(op, "axes is (), but must name at least one");
  return axes;
}

int64_t checked_length(const Request& request, std::size_t index, std::size_t axis, FftKind kind, int64_t held) {
  const std::optional<Dims>& s = request.options.s;
  const bool is_given = s && (*s)[index] != -1;
  const int64_t length = is_given ? (*s)[index] : !s && kind == FftKind::complex_to_real ? 2 * (held - 1) : held;
  if (length < 1 || length > kLongestTransform) {
    fail(request.op, "the length along axis ", axis, " is ", length,
         is_given ? "" : concat(", from the input's ", held), ", but must be 1 to 2^40");
  }
  return length;
}

double scale_of(const Request& request, const std::vector<FftAxis>& axes) {
  double cells = 1;
  for (const FftAxis& axis : axes) cells *= static_cast<double>(axis.length);
  if (request.options.norm == FftNorm::ortho)
    return static_cast<double>(1 / std::sqrt(static_cast<long double>(cells)));
  return request.inverse == (request.options.norm == FftNorm::backward) ? 1 / cells : 1;
}

/// Leaves out those that do nothing, and starts with the adjacent cells, while the input has to be read anyway.
void put_in_order(std::vector<FftAxis>& axes) {
  std::erase_if(axes, [](const FftAxis& axis) {
    return axis.kind == FftKind::complex && axis.length == 1 && axis.present == 1;
  });
  if (axes.empty()) axes.emplace_back();
  std::ranges::stable_sort(axes, {}, [](const FftAxis& axis) {
    const int turn = axis.kind == FftKind::real_to_complex ? 0 : axis.kind == FftKind::complex ? 1 : 2;
    return std::pair(turn, std::abs(axis.stride[kOut]));
  });
}

/// The signature has the inputs, and gains the outputs.
FftProblem describe(const Request& request, Signature& signature) {
  const std::vector<TensorDesc>& inputs = signature.inputs().descs;
  const TensorDesc& x = inputs[0];
  ops::check_choice(request.op, "norm", request.options.norm, FftNorm::forward);
  const bool is_double = x.dtype == DType::f64 || x.dtype == DType::c128;
  FftProblem problem{x.dtype, is_double ? DType::f64 : DType::f32, inputs.size() > 1, request.inverse, 1, {}, {}};

  const std::vector<std::size_t> axes = checked_axes(request, x.rank());
  Dims shape = x.shape;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    FftAxis axis{i + 1 == axes.size() ? request.kind : FftKind::complex};
    axis.length = checked_length(request, i, axes[i], axis.kind, x.shape[axes[i]]);
    axis.present = std::min(x.shape[axes[i]], axis.inputs());
    shape[axes[i]] = axis.outputs();
    problem.axes.push_back(axis);
  }

  const bool is_real = problem.split || request.kind == FftKind::complex_to_real;
  const DType dtype = is_real ? problem.precision : is_double ? DType::c128 : DType::c64;
  if (!dense_size(shape, size_of(dtype)))
    fail(request.op, "the result has shape ", shape, ", but must not come to more than 2^60 bytes");
  const TensorDesc dense(dtype, shape, dense_in_order_of(x, shape).strides);
  const TensorDesc y = signature.add_output(problem.split ? "out_re" : "out", dense);
  if (problem.split) {
    const TensorDesc y_im = signature.add_output("out_im", y);
    if (y_im != y) fail(request.op, "out_im has strides ", y_im.strides, ", but must have out_re's, ", y.strides);
  }

  const std::array strides{byte_strides(y), byte_strides(x), byte_strides(inputs.back())};
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    const Offsets stride{strides[0][axis], strides[1][axis], problem.split ? strides[2][axis] : 0};
    const auto found = std::ranges::find(axes, axis);
    if (found == axes.end()) {
      problem.batch.push_back({shape[axis], stride});
    } else {
      problem.axes[found - axes.begin()].stride = stride;
    }
  }
  problem.batch = simplified(std::move(problem.batch));
  problem.scale = scale_of(request, problem.axes);
  put_in_order(problem.axes);
  return problem;
}

}  // namespace

std::string_view name_of(FftFunction function) {
  constexpr std::array<std::string_view, 6> kNames{"fftn", "ifftn", "rfftn", "ihfftn", "hfftn", "irfftn"};
  return kNames[static_cast<std::size_t>(function)];
}

std::string to_string(const FftProblem& problem) {
  const auto text_of = [](const FftAxis& axis) {
    const std::array kinds{"", " real to complex", " complex to real"};
    return concat(axis.length, kinds[static_cast<std::size_t>(axis.kind)],
                  axis.present < axis.inputs() ? concat(" from ", axis.present) : "");
  };
  return concat(volume(problem.batch), problem.inverse ? " inverse" : " forward", " transforms in ",
                problem.precision, ", of length ", join(problem.axes, text_of));
}

Operation<FftProblem> ops::fft(OutputStrides strides, FftFunction function, const TensorDesc& x,
                               const FftOptions& options) {
  const auto index = static_cast<int>(function);
  const Request request{name_of(function), static_cast<FftKind>(index / 2), index % 2 == 1, options};
  Signature signature(request.op, strides);
  signature.add_input("x", x);
  if (request.kind == FftKind::real_to_complex) {
    check_float(request.op, "x", x.dtype);
  } else if (!is_float(x.dtype) && !is_complex(x.dtype)) {
    fail(request.op, "x is ", x.dtype,
         ", but must be complex64, complex128, float16, bfloat16, float32 or float64");
  }
  if (request.kind == FftKind::complex) signature.allow_in_place(1);
  FftProblem problem = describe(request, signature);
  return {std::move(signature), std::move(problem)};
}

Operation<FftProblem> ops::fftn_split(OutputStrides strides, const TensorDesc& re, const TensorDesc& im,
                                      const FftSplitOptions& options) {
  const Request request{"fftn_split", FftKind::complex, options.inverse, {{}, options.axes, options.norm}};
  Signature signature(request.op, strides);
  signature.add_input("re", re);
  signature.add_input("im", im);
  check_float(request.op, "re", re.dtype);
  check_like(request.op, "im", im, "re", re);
  signature.allow_each_in_place();
  FftProblem problem = describe(request, signature);
  return {std::move(signature), std::move(problem)};
}

}  // namespace tilewright
