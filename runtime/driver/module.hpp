#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/insert_only_table.hpp"
#include "driver/driver.hpp"
#include "kjit/kernel.hpp"
#include "spec/binary.hpp"

namespace kjit {

/// A cubin loaded in one context. It is never unloaded: a captured graph may hold its functions.
class Module {
 public:
  struct Options {
    std::string name;  ///< For errors.
    bool pdl = false;  ///< As the cubin was built, whatever the device could do.
    bool clusters = true;
  };

  Module(const DriverApi& api, const Context& context, const Binary& binary, Options options);

  const std::string& name() const { return options_.name; }
  const Gpu& gpu() const { return *context_.gpu; }
  std::size_t size() const { return functions_.size(); }
  CUfunction handle(std::size_t entry) const { return functions_[entry].handle; }
  std::span<const ArgType> signature(std::size_t entry) const { return functions_[entry].signature; }

  void launch(std::size_t entry, const Launch& config, std::span<const Arg> args) const;
  int max_clusters(std::size_t entry, const Launch& config) const;

 private:
  struct Function {
    CUfunction handle = nullptr;
    std::vector<ArgType> signature;
  };

  Function load_function(CUmodule module, const EntryPoint& entry) const;
  std::optional<Context> context_of(CUstream stream) const;
  std::optional<int> query_clusters(std::size_t entry, const Launch& config) const;
  [[noreturn, gnu::cold]] void fail_arguments(std::size_t entry, std::span<const Arg> args) const;
  [[noreturn, gnu::cold]] void fail_launch(ErrorKind kind, const Launch& config, const std::string& problem) const;

  const DriverApi* api_;
  Context context_;
  Options options_;
  std::vector<Function> functions_;
  mutable InsertOnlyTable<std::atomic<int>, 16> max_clusters_;  ///< Each plus one, so that 0 is not known.
};

}  // namespace kjit
