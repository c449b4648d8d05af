#pragma once

#include <span>

#include "kjit/kjit.h"
#include "kjit/typed_op.hpp"
#include "typed/form.hpp"
#include "typed/stack_vector.hpp"

struct kjit_op {  // NOLINT(readability-identifier-naming): the C header names it.
  kjit::TypedOp op;
  kjit::Runtime* runtime = nullptr;
};

namespace kjit::capi {

/// The arguments of a typed op's call. They borrow from those given.
class OpArguments {
 public:
  OpArguments(const TypedOp& op, std::span<const kjit_arg> given);
  OpArguments(const OpArguments&) = delete;
  OpArguments& operator=(const OpArguments&) = delete;
  ~OpArguments() = default;

  std::span<const OpArg> all() { return args_.all(); }

 private:
  const char* add(const kjit_arg& arg, const typed::Argument& wanted);

  typed::StackVector<Tensor, typed::kMaxArguments> tensors_;
  typed::StackVector<OpArg, typed::kMaxArguments> args_;
};

}  // namespace kjit::capi
