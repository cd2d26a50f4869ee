// SiP's FFT, on dense complex64 and float32 tensors. Nothing is scaled, and the direction alone sets the sign of
// the exponent, for real transforms too.
#pragma once

#include <cstddef>
#include <cstdint>

#include "aclnn/acl_meta.h"
#include "utils/aspb_status.h"

extern "C" {
#pragma GCC visibility push(default)
namespace AsdSip {

using asdFftHandle = void*;

enum asdFftStatus : int { SUCCESS = 0, FAILED = 1 };

enum asdFftType : int {
  ASCEND_FFT_C2C = 0x10,
  ASCEND_FFT_C2R = 0x11,
  ASCEND_FFT_R2C = 0x12,
  ASCEND_STFT_C2C = 0x20,
  ASCEND_STFT_C2R = 0x21,
  ASCEND_STFT_R2C = 0x22,
  ASCEND_FFT_C2C_SEP = 0x30,
};

enum asdFftDirection : int { ASCEND_FFT_FORWARD = 0x10, ASCEND_FFT_INVERSE = 0x11 };

enum asdFft1dDimType : int {
  ASCEND_FFT_HORIZONTAL = 0x10,  ///< [batch, fftSize]
  ASCEND_FFT_VERTICAL = 0x11,    ///< [fftSize, batch]
};

AspbStatus asdFftCreate(asdFftHandle& handle);
AspbStatus asdFftDestroy(asdFftHandle handle);

// A handle takes one plan.
AspbStatus asdFftMakePlan1D(asdFftHandle handle, int64_t fftSize, asdFftType fftType, asdFftDirection direction,
                            int64_t batchSize, asdFft1dDimType dimType = ASCEND_FFT_HORIZONTAL);
AspbStatus asdFftMakePlan2D(asdFftHandle handle, int64_t fftSizeX, int64_t fftSizeY, asdFftType fftType,
                            asdFftDirection direction, int32_t batchSize);
AspbStatus asdFftMakePlan3D(asdFftHandle handle, int64_t fftSizeX, int64_t fftSizeY, int64_t fftSizeZ,
                            asdFftType fftType, asdFftDirection direction, int32_t batchSize);

AspbStatus asdFftGetType(asdFftHandle handle, asdFftType& fftType);
AspbStatus asdFftGetWorkspaceSize(asdFftHandle handle, size_t& workspaceSize);
AspbStatus asdFftSetWorkspace(asdFftHandle handle, void* workspace);
AspbStatus asdFftSetStream(asdFftHandle handle, void* stream);
AspbStatus asdFftSynchronize(asdFftHandle handle);

// The complex side of a real transform has n / 2 + 1 cells along the last of its axes.
AspbStatus asdFftExecC2C(asdFftHandle handle, const aclTensor* input, const aclTensor* output);
AspbStatus asdFftExecR2C(asdFftHandle handle, const aclTensor* input, const aclTensor* output);
AspbStatus asdFftExecC2R(asdFftHandle handle, const aclTensor* input, const aclTensor* output);
AspbStatus asdFftExecC2CSeparated(asdFftHandle handle, const aclTensor* inputReal, const aclTensor* inputImag,
                                  const aclTensor* outputReal, const aclTensor* outputImag);

}  // namespace AsdSip
#pragma GCC visibility pop
}
