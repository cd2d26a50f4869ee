#include "npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "errors.h"
#include "python_literal.h"

namespace tilewright::cli {
namespace {

using Kind = Literal::Kind;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kVersionEnd = kMagic.size() + 2;
constexpr std::size_t kHeaderAlignment = 64;
// Room for a struct of tens of thousands of fields. By default NumPy itself reads at most 10,000 bytes.
constexpr std::size_t kMaxHeaderBytes = std::size_t{1} << 20;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';
constexpr char kForeignOrder = kNativeOrder == '<' ? '>' : '<';

struct TypeCode {
  DType dtype;
  std::string_view code;
};
constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {DType::boolean, "b1"},
    {DType::i8, "i1"},
    {DType::u8, "u1"},
    {DType::i16, "i2"},
    {DType::u16, "u2"},
    {DType::i32, "i4"},
    {DType::u32, "u4"},
    {DType::i64, "i8"},
    {DType::u64, "u8"},
    {DType::f16, "f2"},
    {DType::f32, "f4"},
    {DType::f64, "f8"},
    {DType::c64, "c8"},
    {DType::c128, "c16"},
});

// A piece of a file, made fit for a terminal.
std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text.size() > kLongest ? shown + "..." : shown;
}

[[noreturn]] void refuse_foreign(std::string_view prefix) {
  if (prefix.starts_with("PK\3\4") || prefix.starts_with("PK\5\6")) {
    throw FileError("a zip archive (such as .npz or .pt), not a .npy file; unzip a .npz to get its .npy files");
  }
  if (prefix.starts_with("\x1f\x8b")) throw FileError("compressed with gzip, not a .npy file");
  if (prefix.size() >= 2 && prefix[0] == '\x80' && prefix[1] >= 2 && prefix[1] <= 5) {
    throw FileError("a Python pickle, not a .npy file; save the array with numpy.save");
  }
  const auto is_text = [](char c) { return (c >= ' ' && c <= '~') || c == '\n' || c == '\r' || c == '\t'; };
  if (std::ranges::all_of(prefix, is_text)) throw FileError("text, not a .npy file");
  throw FileError("not a .npy file; to read it as raw elements, give --input-shape and --input-dtype");
}

std::size_t length_field_bytes(int major_version) { return major_version == 1 ? 2 : 4; }

[[noreturn]] void refuse_type(const Literal& descr) {
  throw FileError("damaged header: unknown element type " + excerpt(descr.source));
}

Dims parse_shape(const Literal& shape) {
  const auto is_integer = [](const Literal& item) { return item.kind == Kind::integer; };
  if (shape.kind != Kind::tuple || !std::ranges::all_of(shape.items, is_integer)) {
    throw FileError("damaged header: the shape " + excerpt(shape.source) + " is not a tuple of integers");
  }
  if (shape.items.size() > kMaxRank) {
    throw FileError("has " + std::to_string(shape.items.size()) + " axes; at most " + std::to_string(kMaxRank) +
                    " are supported");
  }
  Dims lengths;
  for (const Literal& item : shape.items) lengths.push_back(item.integer);
  return lengths;
}

// Like NumPy, refuses a shape whose other lengths overflow even if one of them is 0.
std::int64_t checked_bytes(std::int64_t element_bytes, const Dims& shape) {
  std::int64_t bytes = element_bytes;
  for (const std::int64_t length : shape) {
    if (length < 0) throw FileError("the shape " + to_string(shape) + " has a negative length");
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(length, 1), &bytes)) {
      throw FileError("the shape " + to_string(shape) + " is too large for any memory");
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

// A byte order, a letter for the kind and a size, as in '<f4', '|S10' and '<M8[ns]'.
ElementType parse_scalar_type(const Literal& descr) {
  std::string_view code = descr.text;
  const bool swapped = code.starts_with(kForeignOrder);
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O')) throw FileError("holds pickled Python objects, which cannot be read");
  if (code.find_first_of("biufcmMSUV") != 0) refuse_type(descr);

  const char letter = code.front();
  if (letter == 'm' || letter == 'M') code = code.substr(0, code.find('['));
  std::int32_t size = 0;
  const auto [end, error] = std::from_chars(code.data() + 1, code.data() + code.size(), size);
  if (error != std::errc{} || end != code.data() + code.size() || size < 0) refuse_type(descr);

  // ml_dtypes saves float8_e5m2 so, although NumPy cannot load it again.
  if (code == "f1") return ElementType::of(DType::f8_e5m2);
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  const bool long_double = code == "f12" || code == "f16" || code == "c24" || code == "c32";
  if (known == kTypeCodes.end() && !long_double && code.find_first_of("biufc") == 0) refuse_type(descr);
  return {.dtype = known == kTypeCodes.end() ? DType::opaque : known->dtype,
          .bytes = letter == 'U' ? std::int64_t{4} * size : size,
          .descr = std::string(descr.source),
          .swapped = swapped,
          .plain_void = letter == 'V'};
}

// A struct is a list of (name, type) or (name, type, shape). Its padding is listed too, as fields without a name.
ElementType parse_type(const Literal& descr) {
  if (descr.kind == Kind::string) return parse_scalar_type(descr);
  if (descr.kind != Kind::list) refuse_type(descr);
  ElementType type{.descr = std::string(descr.source)};
  for (const Literal& field : descr.items) {
    if (field.kind != Kind::tuple || field.items.size() < 2 || field.items.size() > 3) refuse_type(field);
    const Dims shape = field.items.size() == 3 ? parse_shape(field.items[2]) : Dims{};
    const std::int64_t field_bytes = checked_bytes(parse_type(field.items[1]).bytes, shape);
    if (__builtin_add_overflow(type.bytes, field_bytes, &type.bytes)) refuse_type(descr);
  }
  return type;
}

const Literal& entry(const Literal& dict, std::string_view key) {
  for (std::size_t i = 0; i < dict.items.size(); i += 2) {
    if (dict.items[i].text == key) return dict.items[i + 1];
  }
  throw FileError("damaged header: no '" + std::string(key) + "'");
}

}  // namespace

ElementType ElementType::of(DType dtype) {
  const auto* known = std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype);
  const std::int64_t bytes = size_of(dtype);
  const std::string code = known == kTypeCodes.end() ? "V" + std::to_string(bytes) : std::string(known->code);
  return {.dtype = dtype, .bytes = bytes, .descr = std::string{'\'', bytes == 1 ? '|' : kNativeOrder} + code + "'"};
}

ElementType ElementType::void_of(std::int64_t bytes) {
  return {.bytes = bytes, .descr = "'|V" + std::to_string(bytes) + "'", .plain_void = true};
}

bool numpy_has(DType dtype) { return std::ranges::count(kTypeCodes, dtype, &TypeCode::dtype) > 0; }

TensorDesc ArrayLayout::desc() const {
  checked_bytes(type.bytes, shape);
  Dims strides;
  if (fortran_order) {
    std::int64_t stride = 1;
    for (const std::int64_t length : shape) {
      strides.push_back(stride);
      stride *= std::max<std::int64_t>(length, 1);
    }
  }
  if (type.dtype == DType::opaque) return TensorDesc::opaque(type.bytes, shape, strides);
  return {type.dtype, shape, strides};
}

std::size_t npy_header_bytes(std::string_view prefix) {
  if (prefix.empty()) throw FileError("the file is empty");
  if (!kMagic.starts_with(prefix.substr(0, kMagic.size()))) refuse_foreign(prefix.substr(0, kNpyPrefixBytes));
  if (prefix.size() < kNpyPrefixBytes) throw FileError("truncated: the file ends inside its header");

  const auto byte_at = [prefix](std::size_t i) { return static_cast<unsigned char>(prefix[i]); };
  const int major = byte_at(kMagic.size());
  const int minor = byte_at(kMagic.size() + 1);
  if (major < 1 || major > 3 || minor != 0) {
    throw FileError("unknown .npy version " + std::to_string(major) + "." + std::to_string(minor) +
                    "; 1.0, 2.0 and 3.0 are supported");
  }
  std::size_t length = 0;
  for (std::size_t i = 0; i < length_field_bytes(major); ++i) {
    length |= std::size_t{byte_at(kVersionEnd + i)} << (8 * i);
  }
  const std::size_t total = kVersionEnd + length_field_bytes(major) + length;
  if (total < kNpyPrefixBytes || total > kMaxHeaderBytes) {
    throw FileError("damaged header: it claims to be " + std::to_string(length) + " bytes long");
  }
  return total;
}

ArrayLayout parse_npy_header(std::string_view bytes) {
  const std::size_t end = npy_header_bytes(bytes);
  if (bytes.size() < end) throw FileError("truncated: the file ends inside its header");
  const int major = static_cast<unsigned char>(bytes[kMagic.size()]);
  const std::size_t start = kVersionEnd + length_field_bytes(major);
  const Literal dict = parse_python_literal(bytes.substr(start, end - start));
  if (dict.kind != Kind::dict) throw FileError("damaged header: not a dictionary");

  const std::string_view order = entry(dict, "fortran_order").source;
  if (order != "True" && order != "False") throw FileError("damaged header: fortran_order is " + excerpt(order));
  ArrayLayout layout{parse_type(entry(dict, "descr")), parse_shape(entry(dict, "shape")), order == "True"};
  layout.type.utf8 = major == 3;
  if (layout.type.bytes == 0) throw FileError("its elements have a size of 0 bytes");
  checked_bytes(layout.type.bytes, layout.shape);
  return layout;
}

std::string format_npy_header(const ArrayLayout& layout) {
  std::string text = "{'descr': " + layout.type.descr;
  text += layout.fortran_order ? ", 'fortran_order': True, 'shape': (" : ", 'fortran_order': False, 'shape': (";
  for (const std::int64_t length : layout.shape) text += std::to_string(length) + ", ";
  text += "), }";

  const bool ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  int major = text.size() + kHeaderAlignment <= UINT16_MAX ? 1 : 2;
  if (layout.type.utf8 && !ascii) major = 3;
  const std::size_t unpadded = kVersionEnd + length_field_bytes(major) + text.size() + 1;
  text.append((kHeaderAlignment - unpadded % kHeaderAlignment) % kHeaderAlignment, ' ');
  text += '\n';

  std::string header(kMagic);
  header += {static_cast<char>(major), '\0'};
  for (std::size_t i = 0; i < length_field_bytes(major); ++i) header += static_cast<char>(text.size() >> (8 * i));
  return header + text;
}

}  // namespace tilewright::cli
