#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tilewright/plan.h"

namespace tilewright {

/// Ascend's blocked layouts. C1 = ceil(C / C0), and O1 = ceil(O / 16).
enum class PackedFormat : std::uint8_t {
  nc1hwc0,       ///< (N, C, H, W) as (N, C1, H, W, C0)
  ndc1hwc0,      ///< (N, C, D, H, W) as (N, D, C1, H, W, C0)
  fractal_nz,    ///< (..., M, N) as (..., ceil(N / C0), ceil(M / 16), 16, C0)
  fractal_z,     ///< A filter (O, C, H, W) as (C1 * H * W, O1, 16, C0)
  fractal_z_3d,  ///< A filter (O, C, D, H, W) as (D * C1 * H * W, O1, 16, C0)
};

/// CANN's name: "NC1HWC0", "FRACTAL_NZ".
std::string_view name_of(PackedFormat format);
PackedFormat parse_packed_format(std::string_view name);

struct ToPackedOptions {
  PackedFormat format = PackedFormat::nc1hwc0;
  std::optional<std::int64_t> c0{};  ///< Elements in the innermost block. By default, what fits in 32 bytes.
  std::int64_t groups = 1;           ///< Of a filter: its groups are merged into block-diagonal filters.
};

struct FromPackedOptions {
  PackedFormat format = PackedFormat::nc1hwc0;
  Dims shape{};  ///< Of the result. C0 is the length of the input's last axis.
  std::int64_t groups = 1;
};

/// Repacks a tensor of any element type. Padding cells are all-zero bytes.
Plan plan_to_packed(const TensorDesc& x, const ToPackedOptions& options, const PlanOptions& how = {});
void to_packed(const TensorView& x, const TensorView& y, const ToPackedOptions& options,
               const RunContext& context = {});

/// The inverse, which drops the padding cells.
Plan plan_from_packed(const TensorDesc& x, const FromPackedOptions& options, const PlanOptions& how = {});
void from_packed(const TensorView& x, const TensorView& y, const FromPackedOptions& options,
                 const RunContext& context = {});

}  // namespace tilewright
