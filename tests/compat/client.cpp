#include "compat/client.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace tilewright::testing {
namespace {

DType dtype_for(aclDataType type) {
  static const std::map<aclDataType, DType> dtypes{{ACL_FLOAT, DType::f32},
                                                   {ACL_FLOAT16, DType::f16},
                                                   {ACL_BF16, DType::bf16},
                                                   {ACL_DOUBLE, DType::f64},
                                                   {ACL_INT8, DType::i8},
                                                   {ACL_UINT8, DType::u8},
                                                   {ACL_INT16, DType::i16},
                                                   {ACL_UINT16, DType::u16},
                                                   {ACL_INT32, DType::i32},
                                                   {ACL_UINT32, DType::u32},
                                                   {ACL_INT64, DType::i64},
                                                   {ACL_UINT64, DType::u64},
                                                   {ACL_BOOL, DType::boolean},
                                                   {ACL_COMPLEX64, DType::c64},
                                                   {ACL_COMPLEX128, DType::c128},
                                                   {ACL_HIFLOAT8, DType::hif8},
                                                   {ACL_FLOAT8_E5M2, DType::f8_e5m2},
                                                   {ACL_FLOAT8_E4M3FN, DType::f8_e4m3fn},
                                                   {ACL_FLOAT8_E8M0, DType::u8}};
  return dtypes.at(type);
}

bool is_complex_type(aclDataType type) { return type == ACL_COMPLEX64 || type == ACL_COMPLEX128; }

void upload(void* block, const Tensor& host) {
  const std::size_t size = host.memory().size();
  ASSERT_EQ(aclrtMemcpy(block, size, host.memory().data(), size, ACL_MEMCPY_HOST_TO_DEVICE), ACL_SUCCESS);
}

}  // namespace

DeviceTensor::DeviceTensor(aclDataType element, const Dims& lengths, const Dims& strides, std::int64_t offset,
                           aclFormat axes)
    : type(element), format(axes), layout_({dtype_for(element), lengths, strides}, offset) {
  const std::size_t size = layout_.memory().size();
  if (size > 0) {
    EXPECT_EQ(aclrtMalloc(&block, size, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
  }
  upload(block, layout_);
  handle = aclCreateTensor(lengths.data(), lengths.size(), type, strides.empty() ? nullptr : strides.data(), offset,
                           format, lengths.data(), lengths.size(), block);
}

DeviceTensor::~DeviceTensor() {
  EXPECT_EQ(aclDestroyTensor(handle), OK);
  if (block != nullptr) {
    EXPECT_EQ(aclrtFree(block), ACL_SUCCESS);
  }
}

void DeviceTensor::assign(const Values& values) {
  layout_.assign(values);
  upload(block, layout_);
}

Tensor DeviceTensor::download() const {
  Tensor host = layout_;
  const std::size_t size = host.memory().size();
  EXPECT_EQ(aclrtMemcpy(const_cast<std::byte*>(host.memory().data()), size, block, size, ACL_MEMCPY_DEVICE_TO_HOST),
            ACL_SUCCESS);
  return host;
}

Tensor DeviceTensor::exact() const { return {is_complex_type(type) ? DType::c128 : DType::f64, shape(), values()}; }

Arg may_be_null(Arg argument) {
  argument.is_required = false;
  return argument;
}

Arg ignored(Arg argument) {
  argument.tensor = nullptr;
  return may_be_null(argument);
}

Args with(Args arguments, std::size_t index, const Arg& other) {
  arguments.at(index) = other;
  return arguments;
}

Client::~Client() {
  for (const auto& release : releases_) EXPECT_EQ(release(), 0);
}

DeviceTensor& Client::strided(Role role, aclDataType type, const Dims& shape, aclFormat format) {
  Dims strides = random_strides(random, shape, role);
  for (std::int64_t& stride : strides) stride = std::abs(stride);
  return tensors_.emplace_back(type, shape, strides, random.one_in(2) ? 0 : random.between(1, 7), format);
}

DeviceTensor& Client::in(aclDataType type, const Dims& shape, aclFormat format) {
  DeviceTensor& tensor = strided(Role::input, type, shape, format);
  const bool is_real = type == ACL_FLOAT || type == ACL_FLOAT16 || type == ACL_BF16 || type == ACL_DOUBLE;
  Values values(TensorDesc(DType::u8, shape).elements() * (is_complex_type(type) ? 2 : 1));
  for (double& value : values) value = is_real ? random.between(-64, 64) / 32.0 : random.between(0, 7);
  tensor.assign(values);
  return tensor;
}

DeviceTensor& Client::out(aclDataType type, const Dims& shape, aclFormat format) {
  DeviceTensor& tensor = strided(Role::output, type, shape, format);
  tensor.is_output = true;
  return tensor;
}

DeviceTensor& Client::dense(aclDataType type, const Dims& shape, const Values& values) {
  DeviceTensor& tensor = tensors_.emplace_back(type, shape, Dims{}, 0, ACL_FORMAT_ND);
  if (!values.empty()) tensor.assign(values);
  return tensor;
}

aclIntArray* Client::ints(const Dims& values) {
  aclIntArray* const array = aclCreateIntArray(values.data(), values.size());
  releases_.emplace_back([array] { return aclDestroyIntArray(array); });
  return array;
}

aclBoolArray* Client::mask(bool first, bool second, bool third) {
  const std::array values{first, second, third};
  aclBoolArray* const array = aclCreateBoolArray(values.data(), values.size());
  releases_.emplace_back([array] { return aclDestroyBoolArray(array); });
  return array;
}

aclScalar* Client::scalar(double value) {
  auto narrow = static_cast<float>(value);
  aclScalar* const made = narrow == value && random.one_in(2) ? aclCreateScalar(&narrow, ACL_FLOAT)
                                                              : aclCreateScalar(&value, ACL_DOUBLE);
  releases_.emplace_back([made] { return aclDestroyScalar(made); });
  return made;
}

void* Client::memory(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* block = nullptr;
  EXPECT_EQ(aclrtMalloc(&block, bytes, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
  EXPECT_EQ(aclrtMemset(block, bytes, 0xFF, bytes), ACL_SUCCESS);
  releases_.emplace_back([block] { return aclrtFree(block); });
  return block;
}

Prepared Client::prepare(const EntryPoint& entry, Args arguments) {
  Prepared prepared;
  arguments.emplace_back(&prepared.workspace_size);
  arguments.emplace_back(&prepared.executor);
  prepared.status = entry.prepare(arguments);
  return prepared;
}

aclnnStatus Client::call(const EntryPoint& entry, const Args& arguments) {
  const auto [status, size, executor] = prepare(entry, arguments);
  if (status != OK) return status;
  // Not from aclrtMalloc, whose padding would hide an overrun from ASan.
  const auto skipped = static_cast<std::size_t>(random.between(0, 63));
  std::vector workspace(skipped + size, std::byte{0xFF});
  return entry.run(size == 0 ? nullptr : workspace.data() + skipped, size, executor, nullptr);
}

void Client::check(const EntryPoint& entry, const Args& arguments) {
  SCOPED_TRACE(entry.name);
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    SCOPED_TRACE("argument " + std::to_string(index));
    if (arguments[index].is_required)
      expect_refusal(entry, with(arguments, index, nullptr), "is null", ACLNN_ERR_PARAM_NULLPTR);
    const DeviceTensor* const tensor = arguments[index].tensor;
    if (tensor == nullptr) continue;
    const auto refuse = [&](const Dims& shape, aclDataType type, aclFormat format, const std::string& words) {
      aclTensor* const bad =
          aclCreateTensor(shape.data(), shape.size(), type, nullptr, 0, format, nullptr, 0, nullptr);
      expect_refusal(entry, with(arguments, index, bad), words);
      aclDestroyTensor(bad);
    };
    refuse(tensor->shape(), ACL_STRING, tensor->format, "data type 13");
    refuse(tensor->shape(), tensor->type, ACL_FORMAT_FRACTAL_NZ, "format 29");
    if (!tensor->is_output) continue;
    Dims longer = tensor->shape().empty() ? Dims{1} : tensor->shape();
    longer[longer.size() - 1] += 2;
    refuse(longer, tensor->type, tensor->format, "shape");
  }
  const aclnnStatus status = call(entry, arguments);
  ASSERT_EQ(status, OK) << aclGetRecentErrMsg();
}

void Client::expect_refusal(const EntryPoint& entry, const Args& arguments, const std::string& words,
                            aclnnStatus status) {
  aclGetRecentErrMsg();
  const Prepared prepared = prepare(entry, arguments);
  expect_failure(prepared.status, status, words);
  EXPECT_EQ(prepared.executor, nullptr);
}

void for_random_clients(int cases, const std::function<void(Client&)>& body) {
  for_random_cases(cases, [&](Random& random) {
    Client client(random);
    body(client);
  });
}

void expect_failure(int status, int expected, const std::string& words) {
  const char* const message = aclGetRecentErrMsg();
  const std::string all = message == nullptr ? "" : message;
  const std::string newest = all.substr(0, all.find('\n'));
  EXPECT_EQ(status, expected) << "for '" << words << "'; the message is: " << newest;
  EXPECT_NE(newest.find(words), std::string::npos) << "no '" << words << "' in: " << newest;
}

std::vector<Tensor> evaluate(const Plan& plan, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs(plan.outputs().begin(), plan.outputs().end());
  std::vector<TensorView> views;
  views.reserve(inputs.size() + outputs.size());
  for (const Tensor& input : inputs) views.push_back(input.view());
  for (Tensor& output : outputs) views.push_back(output.view());
  plan.run(std::span(views).first(inputs.size()), std::span(views).subspan(inputs.size()));
  return outputs;
}

void expect_values(const DeviceTensor& actual, const Values& expected) {
  EXPECT_EQ(actual.values(), expected);
  EXPECT_TRUE(gaps_are_untouched(actual.download()));
}

void expect_close(const DeviceTensor& actual, const Values& exact, double scale) {
  const Tensor host = actual.download();
  ASSERT_EQ(host.values().size(), exact.size());
  double largest = 0;
  for (const double value : exact) largest = std::max(largest, std::abs(value));
  expect_accurate(host.values(), exact, scale == 0 ? largest : scale, host.desc().dtype);
  EXPECT_TRUE(gaps_are_untouched(host));
}

}  // namespace tilewright::testing
