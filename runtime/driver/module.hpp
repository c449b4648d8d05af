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

  /// Borrows the driver and the binary.
  Module(Driver& driver, const Context& context, const Binary& binary, Options options);

  const std::string& name() const { return options_.name; }
  const Gpu& gpu() const { return *context_.gpu; }
  std::size_t size() const { return functions_.size(); }
  CUfunction handle(std::size_t entry) const { return functions_[entry].handle; }
  std::span<const ArgType> signature(std::size_t entry) const { return functions_[entry].signature; }
  /// The stored signature, with what follows the parameters in it.
  std::span<const std::uint32_t> codes(std::size_t entry) const { return functions_[entry].codes; }

  void launch(std::size_t entry, const Launch& config, std::span<const Arg> args) const;
  std::optional<void*> address_of(void* data, int device) const;
  Variable variable(std::string_view name) const;

  int max_clusters(std::size_t entry, const Launch& config) const;
  int blocks_per_multiprocessor(std::size_t entry, const Launch& config) const;
  int resident_blocks(std::size_t entry, const Launch& config) const;

 private:
  friend class Variable;

  struct Function {
    CUfunction handle = nullptr;
    std::vector<std::uint32_t> codes;
    std::vector<ArgType> signature;
    bool syncs_grid = false;
  };
  /// Occupancies by shape and context, each plus one, so that 0 is not known.
  using Answers = InsertOnlyTable<std::atomic<int>, 16>;

  Function load_function(const EntryPoint& entry) const;
  [[gnu::noinline]] void launch_pinned(std::size_t entry, const Launch& config, std::span<const Arg> args) const;
  [[gnu::noinline]] void check_cooperation(std::size_t entry, const Launch& config) const;

  template <class Query>
  int remember(Answers& answers, std::size_t entry, const Launch& config, Query query) const;
  int multiprocessors_of(const std::optional<Context>& context) const;
  std::optional<Context> context_of(CUstream stream) const;
  std::optional<int> query_clusters(std::size_t entry, const Launch& config) const;
  [[noreturn, gnu::cold]] void fail_arguments(std::size_t entry, std::span<const Arg> args) const;
  [[noreturn, gnu::cold]] void fail_launch(ErrorKind kind, const Launch& config, const std::string& problem) const;

  const DriverApi* api_;
  const MoreApi* more_;
  const Binary* binary_;
  CUmodule handle_ = nullptr;
  Context context_;
  Options options_;
  std::vector<Function> functions_;
  mutable Answers max_clusters_;
  mutable Answers resident_blocks_;
};

}  // namespace kjit
