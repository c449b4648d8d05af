#pragma once

// What must hold of the entry reader for any bytes at all. The fuzzer and the seeded tests both call it.

#include <cstring>
#include <stdexcept>

#include "cache/entry.hpp"

namespace kjit::testing {

/// Rewrites the checksums that the sections' lengths point at, so that a mutation reaches the decoder.
inline std::string with_checksums_repaired(std::string bytes) {
  constexpr std::size_t kWord = 8;
  constexpr std::size_t kChecksum = 16;
  for (std::size_t offset = 2 * kWord; offset + kWord + kChecksum <= bytes.size(); offset += kChecksum) {
    std::uint64_t size = 0;
    std::memcpy(&size, &bytes[offset], kWord);
    if (size > bytes.size() - offset - kWord - kChecksum) break;
    offset += kWord + size;
    bytes.replace(offset, kChecksum, to_wire(Digest::of(std::string_view(bytes).substr(0, offset))));
  }
  return bytes;
}

/// Whether the reader took the bytes. Throws if it neither refused them as damage nor gave a consistent entry.
inline bool check_entry_reader(std::string_view bytes) {
  Entry entry;
  try {
    entry = decode_entry(std::string(bytes));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kIo) throw;
    return false;
  }
  const std::string again = encode_entry(entry);
  if (again.size() != bytes.size()) throw std::logic_error("the reader skipped or invented bytes");
  if (encode_entry(decode_entry(again)) != again) throw std::logic_error("the entry changes when it is written back");
  if (entry.binary.entries.size() != entry.description.entries.size()) throw std::logic_error("entry points differ");
  return true;
}

}  // namespace kjit::testing
