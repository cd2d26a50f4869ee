#pragma once

#include <string>

#include "buffer.h"
#include "npy.h"
#include "request.h"

namespace tilewright::cli {

struct Array {
  ArrayLayout layout;
  Buffer elements;  ///< Numbers are in this machine's byte order; opaque elements are as in the file.
};

/// Reads a .npy file; or raw elements, if a shape is given and the name does not end in ".npy". "-" is the standard
/// input. Failures name the file.
Array read_array(const std::string& path, const InputFlags& flags);

}  // namespace tilewright::cli
