// The real transforms, around complex ones. Two real sequences never share a complex one, since each would then
// have the other's errors and NaNs.
#include "backends/cpu/fft/panel_fft.h"

#include "backends/cpu/dispatch.h"
#include "backends/cpu/fft/lengths.h"
#include "backends/cpu/fft/point_kernels.h"

namespace tilewright::cpu {
namespace {

class Around : public PanelFft {
 protected:
  Around(std::unique_ptr<PanelFft> inner, const PanelType& type)
      : PanelFft(*inner),
        inner_(std::move(inner)),
        clear_(kernels_for<PointKernels>(type.target).clear),
        kernels_(kernels_for<PointKernels>(type.target).of(type.precision)) {}

  std::unique_ptr<PanelFft> inner_;
  decltype(PointKernels::clear) clear_;
  const PointKernels::Typed& kernels_;
};

/// The even and the odd numbers of a real sequence are the parts of a complex one, half as long.
class EvenLength final : public Around {
 public:
  EvenLength(FftKind kind, int64_t n, const PanelType& type)
      : Around(make_panel_fft(FftKind::complex, n / 2, type), type),
        half_(n / 2),
        from_real_(kind == FftKind::real_to_complex) {
    const Roots roots(n, type.precision);
    const Number factor(0, from_real_ ? -0.5 : 1);
    twiddles_ = Table::of_numbers(type, half_ / 2 + 1, [&](int64_t k) { return factor * roots(k); });
    for (const Slot slot : {unused, unused + 1}) (from_real_ ? out : in).push_back(slot);
    table_bytes += twiddles_.bytes();
  }

  std::byte* run(std::byte* panel, std::byte* spare, Ahead& ahead) const override {
    if (!from_real_) kernels_.tangle({panel, in.data()}, twiddles_.data(), half_);
    std::byte* const results = inner_->run(panel, spare, ahead);
    if (from_real_) kernels_.untangle({results, out.data()}, twiddles_.data(), half_);
    return results;
  }

 private:
  int64_t half_;
  bool from_real_;
  Table twiddles_;
};

/// A complex transform, on real inputs.
class WithZeros final : public Around {
 public:
  WithZeros(std::unique_ptr<PanelFft> complex, const PanelType& type) : Around(std::move(complex), type) {
    for (std::size_t j = 0; j < in.size() / 2; ++j) in[j] = in[2 * j];
    in.resize(in.size() / 2);
    out.resize(in.size() + 1);
  }

  std::byte* run(std::byte* panel, std::byte* spare, Ahead& ahead) const override {
    clear_({panel, &inner_->in[1]}, 2, std::ssize(in));
    std::byte* const results = inner_->run(panel, spare, ahead);
    clear_({results, &out[1]}, 1, 1);
    return results;
  }
};

/// From complex to real, for an odd length. Re + Im of a Hermitian sequence is a real one, and Re - Im of that
/// one's transform is the result: Hartley's.
class Hartley final : public Around {
 public:
  Hartley(int64_t n, const PanelType& type)
      : Around(make_panel_fft(FftKind::real_to_complex, n, type), type), pairs_(n / 2) {
    // The first imaginary part goes where the real transform does not read.
    in = {inner_->in[0], inner_->in[0] + 1};
    out.assign(n, inner_->out[0]);
    for (int64_t k = 1; k <= pairs_; ++k) {
      in.insert(in.end(), {inner_->in[k], inner_->in[n - k]});
      out[n - k] = inner_->out[2 * k];
      out[k] = inner_->out[2 * k + 1];
    }
  }

  std::byte* run(std::byte* panel, std::byte* spare, Ahead& ahead) const override {
    const PointList inputs{panel, in.data() + 2};
    kernels_.sum_and_difference(inputs, inputs, pairs_);
    std::byte* const results = inner_->run(panel, spare, ahead);
    const PointList outputs{results, inner_->out.data() + 2};
    kernels_.sum_and_difference(outputs, outputs, pairs_);
    return results;
  }

 private:
  int64_t pairs_;
};

}  // namespace

std::unique_ptr<PanelFft> make_panel_fft(FftKind kind, int64_t n, const PanelType& type) {
  const bool real = kind != FftKind::complex;
  if (real && n % 2 == 0) return std::make_unique<EvenLength>(kind, n, type);
  if (kind == FftKind::complex_to_real) return std::make_unique<Hartley>(n, type);
  const Algorithm algorithm = choose_algorithm(n, real).algorithm;
  if (algorithm == Algorithm::mixed_radix && n > 1) return make_mixed_radix({n}, real, type);
  if (algorithm == Algorithm::rader) return make_rader(n, real, type);
  std::unique_ptr<PanelFft> complex = n == 1 ? make_mixed_radix({n}, false, type)
                                      : algorithm == Algorithm::rader_rows
                                          ? make_rader_rows(n, type)
                                          : make_bluestein(n, outputs_of(kind, n), type);
  if (!real) return complex;
  return std::make_unique<WithZeros>(std::move(complex), type);
}

}  // namespace tilewright::cpu
