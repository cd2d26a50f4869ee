// A CANN client for the tests. It reaches the layer only through the headers that are installed.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"
#include "aclnn/opdev/op_errno.h"
#include "support/accuracy.h"
#include "support/tensor.h"
#include "tilewright/plan.h"

namespace tilewright::testing {

/// A tensor in a block of aclrtMalloc that ends with its last element.
class DeviceTensor {
 public:
  DeviceTensor(aclDataType element, const Dims& lengths, const Dims& strides, std::int64_t offset, aclFormat axes);
  DeviceTensor(const DeviceTensor&) = delete;
  DeviceTensor& operator=(const DeviceTensor&) = delete;
  ~DeviceTensor();

  const Dims& shape() const { return layout_.desc().shape; }
  void assign(const Values& values);
  Tensor download() const;
  Values values() const { return download().values(); }
  /// Dense, and in float64 if it is a real number.
  Tensor exact() const;

  const aclDataType type;
  const aclFormat format;
  bool is_output = false;
  void* block = nullptr;
  aclTensor* handle = nullptr;

 private:
  Tensor layout_;
};

/// One argument of a GetWorkspaceSize function.
struct Arg {
  Arg(DeviceTensor& given) : pointer(given.handle), tensor(&given), is_required(true) {}
  template <class T>
  Arg(T* given) : pointer(const_cast<std::remove_const_t<T>*>(given)), is_required(true) {}
  Arg(std::nullptr_t) {}
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  Arg(T given) : number(static_cast<double>(given)) {}

  template <class T>
  T as() const {
    if constexpr (std::is_pointer_v<T>) {
      return static_cast<T>(pointer);
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(static_cast<int>(number));
    } else {
      return static_cast<T>(number);
    }
  }

  void* pointer = nullptr;
  double number = 0;
  const DeviceTensor* tensor = nullptr;
  bool is_required = false;
};
using Args = std::vector<Arg>;

/// An argument that may be null; and one that is not looked at.
Arg may_be_null(Arg argument);
Arg ignored(Arg argument);

/// `arguments`, but for one.
Args with(Args arguments, std::size_t index, const Arg& other);

struct EntryPoint {
  using Run = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);

  template <class... Parameters>
  EntryPoint(const char* text, aclnnStatus (*first)(Parameters...), Run second) : name(text), run(second) {
    prepare = [first](const Args& all) {
      EXPECT_EQ(all.size(), sizeof...(Parameters));
      return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
        return first(all.at(kIndex).template as<Parameters>()...);
      }(std::index_sequence_for<Parameters...>{});
    };
  }

  std::string name;
  std::function<aclnnStatus(const Args&)> prepare;
  Run run;
};
#define ACLNN(name) EntryPoint(#name, name##GetWorkspaceSize, name)

struct Prepared {
  aclnnStatus status = 0;
  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
};

/// Owns what it makes.
class Client {
 public:
  explicit Client(Random& source) : random(source) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // These two have random strides and offsets. An input holds small numbers that every type of its kind can.
  DeviceTensor& in(aclDataType type, const Dims& shape, aclFormat format = ACL_FORMAT_ND);
  DeviceTensor& out(aclDataType type, const Dims& shape, aclFormat format = ACL_FORMAT_ND);
  DeviceTensor& dense(aclDataType type, const Dims& shape, const Values& values = {});

  aclIntArray* ints(const Dims& values);
  aclBoolArray* mask(bool first, bool second, bool third);
  aclScalar* scalar(double value);
  void* memory(std::size_t bytes);
  aclDataType any_float() { return random.pick({ACL_FLOAT, ACL_FLOAT16, ACL_BF16}); }

  static Prepared prepare(const EntryPoint& entry, Args arguments);
  /// Both phases, with a misaligned workspace full of NaNs, and no larger than was asked for.
  aclnnStatus call(const EntryPoint& entry, const Args& arguments);

  /// Expects success. Before that it tries what every entry point must refuse: each required pointer null, each
  /// tensor with a bad type and format, and each output with a bad shape.
  void check(const EntryPoint& entry, const Args& arguments);

  /// Expects phase one to fail, with a message that holds `words`.
  static void expect_refusal(const EntryPoint& entry, const Args& arguments, const std::string& words,
                             aclnnStatus status = ACLNN_ERR_PARAM_INVALID);

  Random& random;

 private:
  DeviceTensor& strided(Role role, aclDataType type, const Dims& shape, aclFormat format);

  std::deque<DeviceTensor> tensors_;
  std::vector<std::function<int()>> releases_;
};

void for_random_clients(int cases, const std::function<void(Client&)>& body);

/// Expects that status, and a message that holds `words`.
void expect_failure(int status, int expected, const std::string& words);

inline const PlanOptions kReference{.backend = Backend::reference};

std::vector<Tensor> evaluate(const Plan& plan, const std::vector<Tensor>& inputs);

// These also look for writes between the elements.
void expect_values(const DeviceTensor& actual, const Values& expected);
/// Within the promised bound; `scale` is the largest exact value if left out.
void expect_close(const DeviceTensor& actual, const Values& exact, double scale = 0);

}  // namespace tilewright::testing
