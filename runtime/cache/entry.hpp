#pragma once

// One cache entry is one file that checks itself. Format 1, in the encoding of base/wire.hpp:
//
//   8 bytes   "kjitcubn"
//   8 bytes   format version
//   a string  the Description, then 16 bytes: the XXH3-128 of everything so far
//   a string  the Binary,      then 16 bytes: the XXH3-128 of everything so far
//
// The first checksum lets a listing read the description alone. The second covers the description too, so one entry's
// head can't be joined to another's cubin.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.hpp"
#include "base/files.hpp"
#include "spec/binary.hpp"
#include "spec/recipe.hpp"

namespace kjit {

/// The two levels of the key.
struct EntryId {
  Digest recipe;
  Digest compiler;

  friend auto operator<=>(const EntryId&, const EntryId&) = default;
};

/// "<recipe>-<compiler>.kjit".
std::string file_name(const EntryId& id);
/// Empty for any name that `file_name` doesn't give.
std::optional<EntryId> parse_file_name(std::string_view name);

struct SourceDigest {
  std::string name;
  Digest digest;
};

/// What an entry was made from, for people and for telling why another one missed.
struct Description {
  EntryId id;
  CompilerVersion compiler;
  std::string spec;
  std::string target;
  std::vector<std::string> options;
  std::vector<std::string> entries;
  std::vector<SourceDigest> sources;
};

struct Entry {
  Description description;
  Binary binary;
};

Description describe(const EntryId& id, CompilerVersion compiler, std::string spec, const Recipe& recipe);

std::string encode_entry(const Entry& entry);

/// These throw kIo, saying what is wrong, for anything but a whole entry.
Entry decode_entry(std::string bytes);
Entry read_entry(const InputFile& file, const EntryId& expected);
Description read_description(const InputFile& file, const EntryId& expected);

}  // namespace kjit
