// Finding, reading and writing a module's variables.

#include <cxxabi.h>

#include <bit>
#include <cstdlib>
#include <memory>

#include "base/strings.hpp"
#include "base/text_file.hpp"
#include "driver/module.hpp"

namespace kjit {
namespace {

/// "ns::counts<4,2>": without spaces, and without the namespaces that the compiler puts around what has internal
/// linkage.
std::string plain_name(std::string_view name) {
  std::string plain;
  for (const std::string_view word : split(name, kSpaces)) plain += word;
  for (const std::string_view hidden : {"_INTERNAL_", "(anonymousnamespace)", "_GLOBAL__N_"}) {
    for (std::size_t start = 0; (start = plain.find(hidden)) != std::string::npos;) {
      const std::size_t end = plain.find("::", start);
      if (end == std::string::npos) break;
      plain.erase(start, end + 2 - start);
    }
  }
  return plain;
}

/// The strings of a cubin that are a mangling of this name. The driver then tells which of them is a variable.
std::vector<std::string> manglings(std::string_view cubin, std::string_view name) {
  std::vector<std::string> found;
  const std::string wanted = plain_name(name);
  for (const std::string_view word : split(cubin, std::string_view("\0", 1))) {
    if (!word.starts_with("_Z")) continue;
    const std::string symbol(word);
    const std::unique_ptr<char, void (*)(void*)> demangled(
        abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
    if (demangled && plain_name(demangled.get()) == wanted) found.push_back(symbol);
  }
  return found;
}

CUdeviceptr as_address(const void* pointer) { return std::bit_cast<CUdeviceptr>(pointer); }

}  // namespace

Variable Module::variable(std::string_view name) const {
  Variable variable(*this, name);
  const ContextScope scope(*api_, context_.handle);
  const auto look_up = [&](const std::string& symbol) {
    CUdeviceptr address = 0;
    const CUresult result = more_->module_variable.get()(&address, &variable.size_, handle_, symbol.c_str());
    if (result == CUDA_ERROR_NOT_FOUND) return false;
    api_->check(result, text("find {} in {}", symbol, this->name()));
    variable.address_ = std::bit_cast<void*>(address);
    return true;
  };
  if (is_identifier(name) && look_up(variable.name_)) return variable;
  if (std::ranges::any_of(manglings(binary_->cubin, name), look_up)) return variable;
  fail(ErrorKind::kInvalidArgument,
       "{}: there is no __device__ or __constant__ variable '{}'; give its namespace too, and note that the compiler "
       "may drop one that no kernel uses",
       this->name(), excerpt(name));
}

std::size_t Variable::whole(std::size_t bytes) const {
  if (bytes != size_)
    fail(ErrorKind::kInvalidArgument, "{}: {} has {} bytes, not {}", module_->name(), name_, size_, bytes);
  return bytes;
}

std::byte* Variable::part(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    fail(ErrorKind::kInvalidArgument, "{}: {} has {} bytes, too few for {} at offset {}", module_->name(), name_, size_,
         bytes, offset);
  }
  return static_cast<std::byte*>(address_) + offset;
}

void Variable::write(const void* from, std::size_t bytes, Stream stream, std::size_t offset) const {
  const std::byte* to = part(offset, bytes);
  if (bytes == 0) return;
  if (from == nullptr)
    fail(ErrorKind::kInvalidArgument, "{}: cannot write {} from a null pointer", module_->name(), name_);
  const MoreApi& cuda = *module_->more_;
  const ContextScope scope(*module_->api_, module_->context_.handle);
  // The query fails for pageable memory, which the driver copies aside before it returns.
  unsigned kind = 0;
  cuda.pointer_attribute.get()(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, as_address(from));
  if (kind != CU_MEMORYTYPE_DEVICE && cuda.is_capturing(stream)) {
    fail(ErrorKind::kInvalidArgument,
         "{}: cannot write {} from host memory in a capture, since each replay would read that memory again; write it "
         "before the capture, or from device memory",
         module_->name(), name_);
  }
  cuda.transfer(as_address(to), as_address(from), bytes, stream);
  if (kind == CU_MEMORYTYPE_HOST) cuda.synchronize_stream(stream);
}

void Variable::read(void* to, std::size_t bytes, Stream stream, std::size_t offset) const {
  const std::byte* from = part(offset, bytes);
  if (bytes == 0) return;
  if (to == nullptr) fail(ErrorKind::kInvalidArgument, "{}: cannot read {} to a null pointer", module_->name(), name_);
  const MoreApi& cuda = *module_->more_;
  const ContextScope scope(*module_->api_, module_->context_.handle);
  if (cuda.is_capturing(stream)) {
    fail(ErrorKind::kInvalidArgument, "{}: cannot read {} while the stream is being captured", module_->name(), name_);
  }
  cuda.transfer(as_address(to), as_address(from), bytes, stream);
  cuda.synchronize_stream(stream);
}

Variable Kernel::variable(std::string_view name) const { return module_->variable(name); }

}  // namespace kjit
