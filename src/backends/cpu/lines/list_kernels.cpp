#include "backends/cpu/lines/list_kernels.h"

#include "backends/cpu/lines/combine.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <class Stored>
void widen_list(const std::byte* from, std::byte* to, int64_t count) {
  using T = Wide<Stored>;
  for_each_vector<T>(count, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    const auto value = load(reinterpret_cast<const Stored*>(from) + index, extent);
    store(hn::IfThenElse(hn::IsNaN(value), splat(kNan<T>), value), reinterpret_cast<T*>(to) + index, extent);
  });
}

template <class Stored>
void narrow_list(const std::byte* from, std::byte* to, int64_t count) {
  using T = Wide<Stored>;
  for_each_vector<T>(count, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    store(load(reinterpret_cast<const T*>(from) + index, extent), reinterpret_cast<Stored*>(to) + index, extent);
  });
}

/// f32 weights may go with f64 data.
template <class From, class To>
void convert_list(const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<To*>(to)[i] = static_cast<To>(reinterpret_cast<const From*>(from)[i]);
}

ListKernels::Convert find_widen(DType stored, DType sums) {
  if (stored == DType::f32 && sums == DType::f64) return convert_list<float, double>;
  return with_float_type(stored, []<class Stored>(Stored) { return &widen_list<Stored>; });
}

ListKernels::Convert find_narrow(DType stored, DType sums) {
  if (stored == DType::f32 && sums == DType::f64) return convert_list<double, float>;
  return with_float_type(stored, []<class Stored>(Stored) { return &narrow_list<Stored>; });
}

template <Combine how, class T>
void merge_lists(std::byte* totals, std::byte* errors, const std::byte* terms, int64_t count) {
  for_each_vector<T>(count, [&](int64_t index, auto extent) TILEWRIGHT_INLINE_LAMBDA {
    T* const total = reinterpret_cast<T*>(totals) + index;
    const auto term = load(reinterpret_cast<const T*>(terms) + index, extent);
    if constexpr (how == Combine::add) {
      T* const error = reinterpret_cast<T*>(errors) + index;
      CompensatedSum<T> sum{load(total, extent), load(error, extent)};
      sum.add(term);
      sum.settle();
      store(sum.rounded, total, extent);
      store(sum.error, error, extent);
    } else {
      store(combined<how>(load(total, extent), term), total, extent);
    }
  });
}

template <class T>
constexpr std::array<ListKernels::Merge, 5> kMerges{
    merge_lists<Combine::add, T>, merge_lists<Combine::largest, T>, merge_lists<Combine::smallest, T>,
    merge_lists<Combine::maximum, T>, merge_lists<Combine::minimum, T>};

ListKernels::Merge find_merge(Combine how, DType sums) {
  return (sums == DType::f64 ? kMerges<double> : kMerges<float>)[static_cast<std::size_t>(how)];
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const ListKernels& ListKernels::compiled() {
  static constexpr ListKernels kTable{find_widen, find_narrow, find_merge};
  return kTable;
}
template const ListKernels& ListKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
