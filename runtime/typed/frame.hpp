#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "kjit/match.hpp"
#include "typed/form.hpp"

namespace kjit::typed {

/// One call's arguments, checked against the form and spread into its slots. It borrows nothing but the form.
class Frame {
 public:
  /// Takes the inputs, and settles the template's parameters. Arguments past the end of `args` are absent.
  Frame(const Form& form, std::span<const OpArg> args);

  /// Takes the rest of the same arguments, and applies the form's further conditions.
  void take_outputs(std::span<const OpArg> args);
  /// What an output must be, given the same arguments.
  Tensor describe_output(const Argument& output, std::span<const OpArg> args) const;

  std::int64_t* slots() { return slots_.data(); }
  const std::int64_t* slots() const { return slots_.data(); }
  std::span<const std::int64_t> params() const { return {slots_.data(), form_->declaration->params.size()}; }
  int device() const { return match_.device(); }
  /// As its pattern sees it, with any leading dimensions as one.
  Tensor tensor(const Argument& argument) const;

  [[noreturn, gnu::cold]] void fail(const std::string& problem) const { match_.fail(problem); }

 private:
  void take_scalar(std::size_t place, const OpArg& given);
  void take_tensor(std::size_t place, const OpArg& given);
  void read_shape(const Argument& argument, const Tensor& tensor);
  void check_strides(const Argument& argument, const Tensor& tensor);
  void bind(std::size_t place, const Term& term, std::size_t fact, const Tensor& tensor);
  void settle_params();
  void check_terms(const Argument& argument, const OpArg& given) const;
  [[noreturn, gnu::cold]] void fail_term(const Argument& argument, const Term& term, std::size_t fact,
                                         const Tensor& tensor) const;
  [[noreturn, gnu::cold]] void fail_kind(const Argument& argument, const OpArg& given) const;
  [[noreturn, gnu::cold]] void fail_condition(const Expression& condition) const;

  const Form* form_;
  Matcher match_;
  std::array<std::uint8_t, kFirstGpuFact> set_by_{};  ///< The place of the argument that set each slot, plus one.
  std::array<std::int64_t, kSlots> slots_;
};

}  // namespace kjit::typed
