#include "capi/invoke.hpp"

#include <stdexcept>

#include "bindings/convert.hpp"

namespace kjit::capi {
namespace {

/// Fills one call's struct of arguments.
class Reader {
 public:
  Reader(const ops::Function& function, std::initializer_list<Member> members)
      : function_(&function), rest_(members.begin(), members.end()) {}

  void fill(ops::Arguments& arguments) {
    for (const ops::Field& field : function_->fields) {
      field_ = &field;
      std::visit([this](auto place) { read(place); }, arguments[field]);
    }
  }

 private:
  template <class T>
  T next() {
    if (rest_.empty()) throw std::logic_error("the C entry points are stale; run tools/generate");
    return std::get<T>(std::exchange(rest_, rest_.subspan(1)).front());
  }

  void convert(const kjit_tensor* given, Tensor& tensor) const {
    if (const char* problem = given != nullptr ? bindings::to_tensor(*given, tensor) : "is null") {
      reject(std::string(function_->name) + ": " + field_->name, problem);
    }
  }

  void read(Tensor* tensor) {
    const auto* given = next<const kjit_tensor*>();
    if (given != nullptr || !field_->may_be_absent) convert(given, *tensor);
  }

  void read(std::optional<Tensor>* tensor) {
    if (const auto* given = next<const kjit_tensor*>()) convert(given, tensor->emplace());
  }

  void read(std::int64_t* integer) {
    if (const auto given = next<std::int64_t>(); given != 0 || field_->is_required) *integer = given;
  }

  void read(float* real) {
    if (const auto given = next<double>(); given != 0 || field_->is_required) *real = static_cast<float>(given);
  }

  void read(bool* flag) { *flag = next<std::int64_t>() != 0; }

  template <class OptionalOrNot>
    requires std::is_assignable_v<OptionalOrNot&, DType>
  void read(OptionalOrNot* dtype) {
    if (const auto* name = next<const char*>()) *dtype = parse_dtype(name);
  }

  void read(ops::Word word) {
    if (const auto* given = next<const char*>()) word.set(given, function_->name, field_->name);
  }

  void read(ops::Scale* scale) {
    const auto* on_device = next<const kjit_tensor*>();
    read(&std::get<float>(*scale));
    if (on_device != nullptr) convert(on_device, scale->emplace<Tensor>());
  }

  void read(ops::SlotOptions* slots) {
    const auto* options = next<const kjit_slot_options*>();
    if (options == nullptr) return;
    const kjit_slot_options given = current_version(options, "slots");
    *slots = {.size_limit = given.size_limit,
              .reserved_skip_index = given.skip_reserved != 0 ? given.reserved_skip_index : -1,
              .skip_negative = given.skip_negative != 0};
  }

  const ops::Function* function_;
  std::span<const Member> rest_;
  const ops::Field* field_ = nullptr;
};

}  // namespace

void run(const ops::Function& function, kjit_runtime* runtime, std::initializer_list<Member> members, Stream stream) {
  ops::Arguments arguments(function);
  Reader(function, members).fill(arguments);
  function.run(unwrap(runtime), arguments.data(), stream);
}

void ask(const ops::Function& function, kjit_runtime* runtime, std::initializer_list<Member> members,
         std::int32_t arch) {
  ops::Arguments key(function);
  Reader(function, members).fill(key);
  require(function.ask(unwrap(runtime), key.data(), to_target(arch)));
}

}  // namespace kjit::capi
