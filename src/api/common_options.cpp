#include "api/common_options.h"

#include "core/fail.h"

namespace tilewright::detail {

void check_stride_is_given(const OptionValue& value, const OptionPlace& place) {
  if (std::get<Dims>(value).empty())
    fail(place.op, "stride is (), but must have an entry per spatial axis, or one for all");
}

}  // namespace tilewright::detail
