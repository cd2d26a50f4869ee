#include "direct_call.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <new>
#include <optional>

#include "gil.h"
#include "numpy_arrays.h"

namespace tilewright::python {
namespace {

/// A list of views on the stack. They need no destructor.
class Views {
 public:
  static constexpr std::size_t kMost = 8;

  template <class Data>
  void add(Data* data, const TensorDesc& desc) {
    new (storage_.data() + count_++ * sizeof(TensorView)) TensorView(data, desc);
  }

  std::span<const TensorView> all() const {
    return {std::launder(reinterpret_cast<const TensorView*>(storage_.data())), count_};
  }

 private:
  std::size_t count_ = 0;
  alignas(TensorView) std::array<std::byte, kMost * sizeof(TensorView)> storage_;
};

}  // namespace

DirectCall::DirectCall(const Plan& plan)
    : can_allocate_(is_dense(plan.outputs().front())),
      releases_gil_(std::ranges::any_of(plan.inputs(), is_worth_releasing_gil) ||
                    is_worth_releasing_gil(plan.outputs().front())) {}

nb::object DirectCall::operator()(const Plan& plan, std::span<PyObject* const> inputs, nb::handle bias,
                                  nb::handle out) const {
  const std::span<const TensorDesc> descs = plan.inputs();
  if (inputs.size() + (bias ? 1 : 0) != descs.size() || descs.size() >= Views::kMost) return {};
  Views views;
  for (std::size_t i = 0, given = 0; i < descs.size(); ++i) {
    const void* const data = data_if_exactly(bias && i == 1 ? bias : inputs[given++], descs[i], Access::read);
    if (data == nullptr) return {};
    views.add(data, descs[i]);
  }

  const TensorDesc& desc = plan.outputs().front();
  Allocation result;
  if (!out.is_none()) {
    result = {nb::borrow(out), data_if_exactly(out, desc, Access::write)};
  } else if (const nb::handle dtype = numpy_dtype(desc.dtype); dtype && can_allocate_) {
    result = allocate_numpy_array(desc, dtype);
  }
  if (result.data == nullptr) return {};
  views.add(result.data, desc);

  std::optional<WithoutGil> released;
  if (releases_gil_) released.emplace();
  plan.run(views.all().first(descs.size()), views.all().last(1));
  released.reset();
  return std::move(result.array);
}

}  // namespace tilewright::python
