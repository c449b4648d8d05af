#include "cache/entry.hpp"

#include <charconv>
#include <utility>

#include "base/format.hpp"
#include "base/wire.hpp"

namespace kjit {

static void fields(auto& visit, MaybeConst<SourceDigest> auto& source) { visit(source.name, source.digest); }
static void fields(auto& visit, MaybeConst<Description> auto& about) {
  visit(about.id.recipe, about.id.compiler, about.compiler, about.spec, about.target, about.options, about.entries,
        about.sources);
}

namespace {

constexpr std::string_view kSuffix = ".kjit";
constexpr std::size_t kDigestDigits = 32;

constexpr std::string_view kMagic = "kjitcubn";
constexpr std::uint64_t kFormatVersion = 1;
constexpr std::size_t kWordBytes = 8;
constexpr std::size_t kHeaderBytes = kMagic.size() + kWordBytes;
constexpr std::size_t kChecksumBytes = 2 * kWordBytes;
constexpr std::uint64_t kMaxEntryBytes = std::uint64_t{1} << 30U;

[[noreturn]] void damaged(const std::string& what) { throw Error(ErrorKind::kIo, what); }

void append_section(std::string& bytes, const std::string& section) {
  bytes += to_wire(section);
  bytes += to_wire(Digest::of(bytes));
}

std::uint64_t word_at(std::string_view bytes, std::size_t offset) {
  if (bytes.size() < offset + kWordBytes) damaged(bytes.empty() ? "it is empty" : "it is cut short");
  std::uint64_t word = 0;
  from_wire(bytes.substr(offset, kWordBytes), word);
  return word;
}

/// Where the section that starts at `offset` ends, with its checksum.
std::size_t section_end(std::string_view bytes, std::size_t offset) {
  const std::uint64_t size = word_at(bytes, offset);
  if (size > kMaxEntryBytes) damaged("a section has an impossible length");
  return offset + kWordBytes + size + kChecksumBytes;
}

/// Decodes the section at `offset` once its checksum holds, and returns its end.
template <class... Fields>
std::size_t read_section(std::string_view bytes, std::size_t offset, Fields&... section) {
  const std::size_t end = section_end(bytes, offset);
  if (bytes.size() < end) damaged("it is cut short");
  const std::string_view covered = bytes.substr(0, end - kChecksumBytes);
  if (bytes.substr(covered.size(), kChecksumBytes) != to_wire(Digest::of(covered))) damaged("its checksum is wrong");
  from_wire(covered.substr(offset + kWordBytes), section...);
  return end;
}

void check_header(std::string_view bytes) {
  const std::uint64_t version = word_at(bytes, kMagic.size());
  if (!bytes.starts_with(kMagic)) damaged("it is not a kjit entry");
  if (version != kFormatVersion) damaged(text("it has format {}, not {}", version, kFormatVersion));
}

void check_id(const Description& description, const EntryId& expected) {
  if (description.id != expected) damaged("it holds another key's entry");
}

/// Garbage for text that isn't a digest.
Digest read_digest(std::string_view hex) {
  constexpr std::size_t kHalf = kDigestDigits / 2;
  Digest digest;
  std::from_chars(hex.data(), hex.data() + kHalf, digest.high, 16);
  std::from_chars(hex.data() + kHalf, hex.data() + kDigestDigits, digest.low, 16);
  return digest;
}

}  // namespace

std::string file_name(const EntryId& id) { return text("{}-{}{}", id.recipe.hex(), id.compiler.hex(), kSuffix); }

std::optional<EntryId> parse_file_name(std::string_view name) {
  if (name.size() != 2 * kDigestDigits + 1 + kSuffix.size()) return std::nullopt;
  const EntryId id{read_digest(name), read_digest(name.substr(kDigestDigits + 1))};
  return name == file_name(id) ? std::optional(id) : std::nullopt;
}

Description describe(const EntryId& id, CompilerVersion compiler, std::string spec, const Recipe& recipe) {
  Description about{id, compiler, std::move(spec), recipe.target, recipe.options, recipe.entries, {}};
  for (const Source& source : recipe.sources) {
    // What an include is rewritten to depends on which headers a host has, and so could not be checked without them.
    about.sources.push_back({source.name, recipe.family ? source.file_digest : source.digest});
  }
  return about;
}

std::string encode_entry(const Entry& entry) {
  std::string bytes = std::string(kMagic) + to_wire(kFormatVersion);
  append_section(bytes, to_wire(entry.description));
  append_section(bytes, to_wire(entry.binary));
  return bytes;
}

Entry decode_entry(std::string bytes) {
  check_header(bytes);
  Entry entry;
  const std::size_t middle = read_section(bytes, kHeaderBytes, entry.description);
  std::string_view cubin;
  if (read_section(bytes, middle, entry.binary.entries, cubin) != bytes.size()) damaged("it has bytes past its end");
  if (entry.binary.entries.size() != entry.description.entries.size()) damaged("its entry points don't add up");
  // The cubin is most of the file, and takes over its memory: faulting in pages for a copy would cost more than the
  // read.
  entry.binary.cubin = std::move(bytes.assign(cubin));
  return entry;
}

Entry read_entry(const InputFile& file, const EntryId& expected) {
  if (file.size() > kMaxEntryBytes) damaged("it is too large to be an entry");
  Entry entry = decode_entry(file.read(0, file.size()));
  check_id(entry.description, expected);
  return entry;
}

Description read_description(const InputFile& file, const EntryId& expected) {
  constexpr std::size_t kUsualBytes = 4096;
  std::string bytes = file.read(0, kUsualBytes);
  check_header(bytes);
  if (const std::size_t end = section_end(bytes, kHeaderBytes); end > bytes.size()) bytes = file.read(0, end);
  Description description;
  read_section(bytes, kHeaderBytes, description);
  check_id(description, expected);
  return description;
}

}  // namespace kjit
