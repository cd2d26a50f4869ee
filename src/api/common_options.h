// The options that several families have. Each takes the options struct, which must have a member of that name.
#pragma once

#include <array>

#include "api/option.h"
#include "tilewright/activation.h"

namespace tilewright {

namespace detail {
inline constexpr std::array<std::string_view, 2> kLayouts{"channels_first", "channels_last"};
inline constexpr std::array<std::string_view, 5> kPadModes{"constant", "reflect", "symmetric", "edge", "circular"};
void check_stride_is_given(const OptionValue& value, const OptionPlace& place);
void add_formula(PlanKey& key, const Epilogue& formula);
}  // namespace detail

inline constexpr OptionalInput kChannelWeight{"weight", "A factor for each channel (default: 1)"};
inline constexpr OptionalInput kChannelBias{"bias", "An addend for each channel (default: 0)"};

template <class O>
inline constexpr Option<O> kLayout = option<&O::layout>("layout", "The shape's meaning", detail::kLayouts);
template <class O>
inline constexpr Option<O> kResultType =
    option<&O::dtype>("dtype", "float32, to widen a 16-bit input (default: the input's)")
        .spelt(Spelling::result_dtype);

// Windows.
template <class O>
inline constexpr Option<O> kPadding =
    option<&O::padding>("padding", "same, valid, or cells beyond each axis (default: 0)").spelt(Spelling::per_axis);
template <class O>
inline constexpr Option<O> kDilation =
    option<&O::dilation>("dilation", "The step between a window's cells").spelt(Spelling::per_axis);
template <class O>
inline constexpr Option<O> kPoolKernel =
    option<&O::kernel>("kernel", "The window's length, or one per spatial axis")
        .required()
        .spelt(Spelling::per_axis);
/// It must follow kPoolKernel.
template <class O>
inline constexpr Option<O> kPoolStride = [] {
  Option<O> stride = option<&O::stride>("stride", "The step between windows (default: the kernel)");
  stride.normalize = [](O& options, Spelling /*spelling*/, const TensorDesc& x) {
    detail::normalize(options.stride, Spelling::per_axis, x);
    if (options.stride == options.kernel) options.stride = {};
  };
  return stride.checked_by(detail::check_stride_is_given);
}();
template <class O>
inline constexpr Option<O> kCeilMode = option<&O::ceil_mode>("ceil_mode", "Keep a last window that overhangs");

/// It must be the last option, since a plan takes its operands last.
template <class O>
inline constexpr Option<O> kEpilogue = [] {
  Option<O> made(
      {"epilogue", OptionKind::epilogue,
       "A formula that follows the activation, in which the result is a, and further operands are b, c..."});
  made.is_member = true;
  made.read = [](O& options, const OptionValue& value, const OptionSpec& /*spec*/, const OptionPlace& /*place*/) {
    options.epilogue = std::get<Epilogue>(value);
  };
  made.end_key = [](const O& options, PlanKey& key) {
    if (!options.epilogue.empty()) detail::add_formula(key, options.epilogue);
  };
  return made;
}();

/// An Activation is two options in the catalog: this one, and then kSlope.
template <class O>
inline constexpr Option<O> kActivation = [] {
  Option<O> kind({"activation", OptionKind::word, "What is applied to each result", false, kActivationNames});
  kind.is_member = true;
  kind.read = [](O& options, const OptionValue& value, const OptionSpec& spec, const OptionPlace& place) {
    detail::read_member(options.activation.kind, value, spec, place);
    options.activation = parse_activation(name_of(options.activation.kind));  // With its default slope.
  };
  kind.get = [](const O& options, const OptionSpec& spec) {
    return detail::value_of(options.activation.kind, spec);
  };
  kind.add_to_key = [](const O& options, PlanKey& key) { key.add(options.activation); };
  return kind;
}();
template <class O>
inline constexpr Option<O> kSlope = [] {
  Option<O> slope({"slope", OptionKind::scalar, "Of silu, elu (default: 1) or leaky_relu (default: 0.01)"});
  slope.read = [](O& options, const OptionValue& value, const OptionSpec& /*spec*/, const OptionPlace& place) {
    options.activation.slope = detail::read_real(value, place);
  };
  return slope;
}();

}  // namespace tilewright
