#include "cache/index.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <type_traits>

#include "base/strings.hpp"

namespace kjit {
namespace {

static_assert(sizeof(IndexRecord) == 48 && std::has_unique_object_representations_v<IndexRecord>);

/// Several million entries' worth. It keeps a mangled index from taking the reader's memory.
constexpr std::uint64_t kMaxIndexBytes = std::uint64_t{256} << 20U;

/// Longer than a sweep takes, and short enough that a frozen holder only slows a compile down.
constexpr std::chrono::seconds kLockPatience{1};

}  // namespace

std::uint64_t subject_of(const Description& description) {
  std::string words;
  // A setting decides `pdl`, not the caller, and a fleet that differs in it from its build host should be told so.
  for (const std::string_view word : split(description.spec, " ")) {
    if (!word.starts_with("pdl=")) words.append(word).push_back(' ');
  }
  return Digest::of(words).low;
}

std::vector<IndexRecord> read_index(const Store& store) try {
  const std::optional<InputFile> file = InputFile::open(store.index_path());
  const std::string bytes = file ? file->read_all(kMaxIndexBytes) : "";
  std::vector<IndexRecord> records(bytes.size() / sizeof(IndexRecord));
  if (!records.empty()) std::memcpy(records.data(), bytes.data(), records.size() * sizeof(IndexRecord));
  return records;
} catch (const Error&) {
  return {};
}

std::string encode_index(std::span<const IndexRecord> records) {
  return {reinterpret_cast<const char*>(records.data()), records.size_bytes()};
}

IndexWriter::IndexWriter(const Store& store)
    : lock_(store.lock_path(), Digest()), fd_(open_shared_file(store.index_path())) {
  lock_.acquire(kLockPatience);
}

off_t IndexWriter::size() const {
  struct stat status{};
  if (fstat(fd_.get(), &status) != 0) return 0;
  return status.st_size - status.st_size % off_t{sizeof(IndexRecord)};
}

void IndexWriter::append(const IndexRecord& record) const { write_tail(size(), {&record, 1}); }

void IndexWriter::replace(std::span<const IndexRecord> records) const { write_tail(0, records); }

// Writing comes before truncating, so a writer that dies leaves too many records, which only brings a sweep forward.
void IndexWriter::write_tail(off_t offset, std::span<const IndexRecord> records) const {
  const auto bytes = static_cast<off_t>(records.size_bytes());
  const bool whole = pwrite(fd_.get(), records.data(), records.size_bytes(), offset) == bytes;
  [[maybe_unused]] const int ignored = ftruncate(fd_.get(), whole ? offset + bytes : 0);
}

}  // namespace kjit
