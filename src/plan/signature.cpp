#include "plan/signature.h"

#include <algorithm>
#include <cstdint>

#include "core/fail.h"

namespace tilewright {
namespace {

struct Addresses {
  std::uintptr_t begin;
  std::uintptr_t end;

  Addresses(const void* origin, ByteRange range)
      : begin(reinterpret_cast<std::uintptr_t>(origin) + static_cast<std::uintptr_t>(range.begin)),
        end(reinterpret_cast<std::uintptr_t>(origin) + static_cast<std::uintptr_t>(range.end)) {}

  bool meets(const Addresses& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

}  // namespace

void Signature::add(Operands& side, std::string_view name, const TensorDesc& desc) {
  if (desc.element_bytes() < 1 || desc.element_bytes() > kMaxBytes) {
    fail(op_, name, " is ", desc, ", but must have a known type, or opaque elements of 1 to 2^60 bytes");
  }
  if (!dense_size(desc.shape, desc.element_bytes())) {
    fail(op_, name, " has shape ", desc.shape,
         ", but lengths must not be negative, or come to more than 2^60 bytes");
  }
  if (desc.strides.size() != desc.rank()) {
    fail(op_, name, " has strides ", desc.strides, ", but needs one for each axis of its shape ", desc.shape);
  }
  const auto range = byte_range(desc);
  if (!range) fail(op_, name, " has strides ", desc.strides, ", but must not span more than 2^60 bytes");
  side.descs.push_back(desc);
  side.facts.push_back({name, *range, alignment_of(desc.dtype)});
}

void Signature::add_input(std::string_view name, const TensorDesc& desc) { add(inputs_, name, desc); }

TensorDesc Signature::add_output(std::string_view name, TensorDesc desc) {
  if (const std::size_t index = outputs_.descs.size(); index < output_strides_.size()) {
    if (output_strides_[index].size() != desc.rank()) {
      fail(op_, name, " has ", output_strides_[index].size(), " axes, but the result has shape ", desc.shape);
    }
    desc.strides = output_strides_[index];
  }
  add(outputs_, name, desc);
  if (may_overlap_itself(desc)) {
    fail(op_, name, " has strides ", desc.strides, " for shape ", desc.shape,
         ", but an output's elements must not overlap: each stride must clear the shorter ones");
  }
  return desc;
}

void Signature::finish() {
  if (!output_strides_.empty() && output_strides_.size() != outputs_.descs.size()) {
    fail(op_, "output_strides has ", output_strides_.size(), " entries, but must have ", outputs_.descs.size());
  }
  output_strides_ = {};
}

bool Signature::has_work() const { return !std::ranges::all_of(outputs_.descs, is_empty); }

void Signature::check_side(const Operands& side, std::span<const TensorView> views, std::string_view kind,
                           std::span<const std::byte> workspace) const {
  if (views.size() != side.descs.size()) {
    fail(op_, "got ", views.size(), " ", kind, ", but takes ", side.descs.size());
  }
  for (std::size_t i = 0; i < views.size(); ++i) {
    const TensorView& view = views[i];
    const auto& [name, range, alignment] = side.facts[i];
    if (view.desc() != side.descs[i]) fail(op_, name, " is ", view.desc(), ", but must be ", side.descs[i]);
    if (range.begin == range.end) continue;
    if (view.data() == nullptr) fail(op_, name, " has a null address, but is not empty");
    if ((reinterpret_cast<std::uintptr_t>(view.data()) & static_cast<std::uintptr_t>(alignment - 1)) != 0) {
      fail(op_, name, " is misaligned: the address of ", view.desc().dtype, " data must be a multiple of ",
           alignment);
    }
    if (Addresses(view.data(), range).meets({workspace.data(), {0, std::ssize(workspace)}})) {
      fail(op_, name, " overlaps the workspace, which must be memory of its own");
    }
  }
}

Signature Signature::without_weight(const TensorView& weight, std::span<const std::byte> workspace) const {
  if (!packs_weight_)
    fail(op_,
         "a constant weight was given, but only a convolution or a matrix product that holds none yet takes one");
  check_side({{inputs_.descs[kWeightInput]}, {inputs_.facts[kWeightInput]}}, {&weight, 1}, "weights", workspace);
  Signature rest = *this;
  rest.inputs_.descs.erase(rest.inputs_.descs.begin() + kWeightInput);
  rest.inputs_.facts.erase(rest.inputs_.facts.begin() + kWeightInput);
  rest.packs_weight_ = false;
  return rest;
}

void Signature::check(std::span<const TensorView> inputs, std::span<const TensorView> outputs,
                      std::span<const std::byte> workspace) const {
  check_side(inputs_, inputs, "inputs", workspace);
  check_side(outputs_, outputs, "outputs", workspace);
  for (std::size_t out = 0; out < outputs.size(); ++out) {
    const std::string_view name = outputs_.facts[out].name;
    if (!outputs[out].writable()) fail(op_, name, " is read-only, but an output must be writable");
    const Addresses written(outputs[out].data(), outputs_.facts[out].range);
    for (std::size_t in = 0; in < inputs.size(); ++in) {
      if (!written.meets({inputs[in].data(), inputs_.facts[in].range})) continue;
      const bool in_place = each_in_place_ ? out == in : out == 0 && in < in_place_inputs_;
      if (in_place && inputs[in].data() == outputs[out].data() && inputs[in].desc() == outputs[out].desc())
        continue;
      fail(op_, name, " overlaps ", inputs_.facts[in].name, ", but must be ",
           in_place ? "either that very view or " : "", "memory of its own");
    }
    for (std::size_t other = 0; other < out; ++other) {
      if (written.meets({outputs[other].data(), outputs_.facts[other].range})) {
        fail(op_, name, " overlaps ", outputs_.facts[other].name, ", but must be memory of its own");
      }
    }
  }
}

}  // namespace tilewright
