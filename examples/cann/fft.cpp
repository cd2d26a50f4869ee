// Finds the pitch of a tone with SiP's FFT on device memory, and turns the spectrum back with aclfft on the host.

#include <algorithm>
#include <cmath>

#include "asdsip.h"
#include "cann_ops_fft.h"
#include "device.h"

int main() {
  const int length = 64;
  const int pitch = 5;
  std::vector<float> tone(length);
  for (int i = 0; i < length; ++i) tone[i] = static_cast<float>(std::cos(2 * M_PI * pitch * i / length));
  std::vector<aclfftComplex> spectrum(length / 2 + 1);

  Device device;
  aclTensor* x = device.tensor(tone, {1, length}, ACL_FLOAT, ACL_FORMAT_ND);
  aclTensor* y = device.tensor(spectrum, {1, length / 2 + 1}, ACL_COMPLEX64, ACL_FORMAT_ND);
  AsdSip::asdFftHandle handle = nullptr;
  size_t size = 0;
  check(AsdSip::asdFftCreate(handle));
  check(AsdSip::asdFftMakePlan1D(handle, length, AsdSip::ASCEND_FFT_R2C, AsdSip::ASCEND_FFT_FORWARD, 1));
  check(AsdSip::asdFftGetWorkspaceSize(handle, size));
  check(AsdSip::asdFftSetWorkspace(handle, device.memory(size)));
  check(AsdSip::asdFftSetStream(handle, device.stream()));
  check(AsdSip::asdFftExecR2C(handle, x, y));
  device.read(y, spectrum);
  check(AsdSip::asdFftDestroy(handle));

  const auto is_weaker = [](aclfftComplex a, aclfftComplex b) {
    return std::hypot(a.x, a.y) < std::hypot(b.x, b.y);
  };
  const auto peak = std::max_element(spectrum.begin(), spectrum.end(), is_weaker) - spectrum.begin();

  std::vector<float> again(length);
  aclfftHandle plan = nullptr;
  check(aclfftPlan1d(&plan, length, ACLFFT_C2R, 1, ACLFFT_HORIZONTAL));
  check(aclfftExecC2R(plan, spectrum.data(), again.data()));
  check(aclfftDestroy(plan));

  // Neither direction is scaled.
  float error = 0;
  for (int i = 0; i < length; ++i) error = std::max(error, std::abs(again[i] / length - tone[i]));
  std::printf("peak at bin %td; error after the round trip %.1e\n", peak, error);
  return peak == pitch && error < 1e-6F ? EXIT_SUCCESS : EXIT_FAILURE;
}
