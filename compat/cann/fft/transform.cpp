#include "cann/fft/transform.h"

#include <vector>

#include "cann/operand.h"
#include "tilewright/fft.h"

namespace tilewright::cann {

Plan plan_transform(FftKind kind, const FftShape& shape, bool inverse) {
  Dims lengths;
  Dims axes;
  if (!shape.batch_is_last) lengths.push_back(shape.batch);
  for (const int64_t length : shape.lengths) {
    axes.push_back(static_cast<int64_t>(lengths.size()));
    lengths.push_back(length);
  }
  if (kind == FftKind::complex_to_real) *(lengths.end() - 1) = *(lengths.end() - 1) / 2 + 1;
  if (shape.batch_is_last) lengths.push_back(shape.batch);

  // The norm names the direction that is scaled, which must be the other one.
  const FftOptions options{shape.lengths, axes, inverse ? FftNorm::forward : FftNorm::backward};
  const TensorDesc real(DType::f32, lengths);
  const TensorDesc complex(DType::c64, lengths);
  switch (kind) {
    case FftKind::complex: return inverse ? plan_ifftn(complex, options) : plan_fftn(complex, options);
    case FftKind::real_to_complex: return inverse ? plan_ihfftn(real, options) : plan_rfftn(real, options);
    case FftKind::complex_to_real: return inverse ? plan_irfftn(complex, options) : plan_hfftn(complex, options);
    case FftKind::split: break;
  }
  return plan_fftn_split(real, real, {axes, inverse, options.norm});
}

void run_transform(const Plan& plan, std::span<void* const> addresses, std::span<std::byte> workspace) {
  const std::size_t count = plan.inputs().size();
  const TensorDesc& in = plan.inputs()[0];
  const TensorDesc& out = plan.outputs()[0];
  const auto range_of = [&](std::size_t i) {
    return acl::Range{addresses[i], static_cast<std::size_t>((i < count ? in : out).dense_bytes())};
  };
  std::vector<TensorView> views;
  views.reserve(addresses.size());
  for (std::size_t i = 0; i < addresses.size(); ++i) views.emplace_back(addresses[i], i < count ? in : out);
  std::array<std::vector<std::byte>, 2> copies;
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t written = count; written < addresses.size(); ++written) {
      const bool in_place = written == count + i && in == out && addresses[i] == addresses[written];
      if (in_place || !meet(range_of(i), range_of(written))) continue;
      const auto* const first = static_cast<const std::byte*>(addresses[i]);
      copies[i].assign(first, first + range_of(i).size);
      views[i] = {copies[i].data(), in};
    }
  }
  plan.run(std::span(views).first(count), std::span(views).subspan(count), {workspace});
}

}  // namespace tilewright::cann
