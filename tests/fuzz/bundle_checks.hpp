#pragma once

// What must hold of the reader of a bundle's list for any bytes at all.

#include <algorithm>
#include <stdexcept>

#include "cache/bundle_list.hpp"

namespace kjit::testing {

/// Gives the lines a right checksum in place of whatever they had.
inline std::string with_list_checksum_repaired(std::string bytes) {
  bytes.resize(std::min(bytes.size(), bytes.rfind("checksum ")));
  return bytes + "checksum " + Digest::of(bytes).hex() + "\n";
}

/// Whether the reader took the bytes. Throws if it neither refused them as damage nor gave one id for each line.
inline bool check_list_reader(std::string_view bytes) {
  BundleList list;
  try {
    list = decode_bundle_list(bytes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kIo) throw;
    return false;
  }
  const auto& [ids, records] = list;
  if (std::ranges::count(bytes, '\n') != std::ssize(ids) + std::ssize(records) + 2)
    throw std::logic_error("a line was skipped or invented");
  if (std::ranges::adjacent_find(ids, std::greater_equal()) != ids.end()) throw std::logic_error("ids repeat or stray");
  if (std::ranges::count(bytes, '/') != std::ssize(records)) throw std::logic_error("a path was accepted");
  return true;
}

}  // namespace kjit::testing
