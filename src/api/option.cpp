#include "api/option.h"

#include <algorithm>
#include <functional>

#include "core/fail.h"

namespace tilewright::detail {
namespace {

/// A scalar counts as having one axis.
int64_t axes_of(const TensorDesc& tensor) { return std::max<int64_t>(static_cast<int64_t>(tensor.rank()), 1); }

bool is_repetition(const auto& list) {
  return list.size() > 1 && std::ranges::adjacent_find(list, std::not_equal_to{}) == list.end();
}

}  // namespace

std::size_t read_choice(const OptionValue& value, const OptionSpec& spec, const OptionPlace& place) {
  const auto& word = std::get<std::string>(value);
  const auto found = std::ranges::find(spec.choices, word);
  if (found != spec.choices.end()) return static_cast<std::size_t>(found - spec.choices.begin());
  const auto quoted = [](std::string_view text) { return concat("'", text, "'"); };
  fail(place.op, place.name, " is ", quoted(word), ", but must be ",
       join(spec.choices.first(spec.choices.size() - 1), quoted), " or ", quoted(spec.choices.back()));
}

double read_real(const OptionValue& value, const OptionPlace& place) {
  const auto& scalar = std::get<Scalar>(value);
  return std::visit(
      [&]<class T>(const T& number) -> double {
        if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(number);
        fail(place.op, place.name, " is ", to_string(scalar), ", but must be a real number");
      },
      scalar.value());
}

Output read_one_output(const OptionValue& value, const OptionPlace& place) {
  const auto& outputs = std::get<std::vector<Output>>(value);
  if (outputs.size() != 1) fail(place.op, place.name, " has ", outputs.size(), " entries, but must have one");
  return outputs[0];
}

void normalize(int64_t& axis, Spelling spelling, const TensorDesc& first_input) {
  // Counting from the end makes the commonest spelling, -1, the normal one.
  if (spelling == Spelling::axis && axis >= 0) axis -= axes_of(first_input);
}

void normalize(Dims& list, Spelling spelling, const TensorDesc& first_input) {
  if (spelling == Spelling::per_axis && is_repetition(list)) list = {list[0]};
  if (spelling != Spelling::axis_list && spelling != Spelling::axis_set) return;
  for (int64_t& axis : list) axis += axis < 0 ? axes_of(first_input) : 0;
  if (spelling != Spelling::axis_set) return;
  std::ranges::sort(list);
  if (std::ssize(list) == axes_of(first_input)) list = {};
}

void normalize(std::optional<Dims>& list, Spelling spelling, const TensorDesc& first_input) {
  if (list) normalize(*list, spelling, first_input);
}

void normalize(std::optional<DType>& dtype, Spelling spelling, const TensorDesc& first_input) {
  if (spelling == Spelling::result_dtype && dtype == first_input.dtype) dtype.reset();
}

void normalize(Margins& margins, Spelling spelling, const TensorDesc& /*first_input*/) {
  if (spelling == Spelling::per_axis && is_repetition(margins)) margins.resize(1);
}

void normalize(Padding& padding, Spelling spelling, const TensorDesc& /*first_input*/) {
  if (spelling == Spelling::per_axis && is_repetition(padding.margins())) padding = {padding.margins()[0]};
}

}  // namespace tilewright::detail
