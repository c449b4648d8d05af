#pragma once

#include <cstdint>

namespace kjit {

class Engine;

class Winners {
 public:
  explicit Winners(Engine& /*engine*/) {}
  void forget(std::uint64_t /*template_id*/) {}
};

}  // namespace kjit
