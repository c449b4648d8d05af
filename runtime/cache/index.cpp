#include "cache/index.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>

#include "base/strings.hpp"

namespace kjit {
namespace {

constexpr std::size_t kRecordBytes = 48;

struct Header {
  std::array<char, 8> magic{'k', 'j', 'i', 't', 'i', 'n', 'd', 'x'};
  std::uint64_t format = 2;
  std::uint64_t sorted_records = 0;
  std::uint64_t sorted_bytes = 0;
  std::array<std::uint64_t, 2> no_subject_or_size{};
};

static_assert(sizeof(IndexRecord) == kRecordBytes && std::has_unique_object_representations_v<IndexRecord>);
static_assert(sizeof(Header) == kRecordBytes && std::has_unique_object_representations_v<Header>);

/// Several million entries' worth. It keeps a mangled index from taking the reader's memory.
constexpr std::uint64_t kMaxIndexBytes = std::uint64_t{256} << 20U;

/// Every miss reads the tail, and once in this many writes the whole index is sorted.
constexpr std::size_t kMaxTail = 1024;

/// Longer than a sweep takes, and short enough that a frozen holder only slows a compile down.
constexpr std::chrono::seconds kLockPatience{1};

template <class T>
std::string_view bytes_of(std::span<T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

/// A mangled size must not wrap the sum around to a small one.
std::uint64_t add_sizes(std::uint64_t sum, std::span<const IndexRecord> records) {
  for (const IndexRecord& record : records)
    sum += std::min(record.bytes, std::numeric_limits<std::uint64_t>::max() - sum);
  return sum;
}

/// An index, open for reading. Positions count records, of which the header is one.
class IndexFile {
 public:
  static std::optional<IndexFile> open(const Path& path) {
    std::optional<InputFile> file = InputFile::open(path);
    if (!file || file->size() < kRecordBytes || file->size() > kMaxIndexBytes) return std::nullopt;
    return IndexFile(*std::move(file));
  }

  const struct stat& status() const { return file_.status(); }
  std::size_t tail() const { return tail_; }
  std::size_t end() const { return file_.size() / kRecordBytes; }
  std::uint64_t bytes() const { return add_sizes(sorted_bytes_, read(tail_, end())); }

  /// Zero-filled if a writer has cut the file since it was opened.
  std::vector<IndexRecord> read(std::size_t from, std::size_t to) const {
    std::vector<IndexRecord> records(to - from);
    const std::string bytes = file_.read(from * kRecordBytes, records.size() * kRecordBytes);
    if (!bytes.empty()) std::memcpy(records.data(), bytes.data(), bytes.size());
    return records;
  }

  /// The last few of the sorted records whose subject is this one or a lower one.
  std::vector<IndexRecord> sorted_up_to(std::uint64_t subject, std::size_t most) const {
    const std::size_t first = std::min<std::size_t>(tail_, 1);
    std::size_t low = first;
    for (std::size_t high = tail_; low < high;) {
      const std::size_t middle = low + (high - low) / 2;
      if (read(middle, middle + 1).front().subject <= subject) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return read(low - std::min(most, low - first), low);
  }

  std::vector<std::uint64_t> subjects_of_tail() const {
    std::vector<std::uint64_t> subjects;
    subjects.reserve(end() - tail_);
    for (std::size_t from = tail_; from < end(); from += kMaxTail) {
      for (const IndexRecord& record : read(from, std::min(from + kMaxTail, end()))) subjects.push_back(record.subject);
    }
    return subjects;
  }

 private:
  explicit IndexFile(InputFile file) : file_(std::move(file)) {
    const auto header = std::bit_cast<Header>(read(0, 1).front());
    if (header.magic != Header().magic || header.format != Header().format || header.sorted_records >= end()) return;
    tail_ = 1 + header.sorted_records;
    sorted_bytes_ = header.sorted_bytes;
  }

  InputFile file_;
  std::size_t tail_ = 0;
  std::uint64_t sorted_bytes_ = 0;
};

bool is_unchanged(const struct stat& before, const struct stat& now) {
  return before.st_ino == now.st_ino && before.st_size == now.st_size &&
         modification_time(before) == modification_time(now);
}

}  // namespace

std::uint64_t subject_of(const Description& description) {
  std::string words;
  // A setting decides `pdl`, not the caller, and a fleet that differs in it from its build host should be told so.
  for (const std::string_view word : split(description.spec, " ")) {
    if (!word.starts_with("pdl=")) words.append(word).push_back(' ');
  }
  return Digest::of(words).low;
}

std::string encode_index(std::vector<IndexRecord> records) {
  std::erase_if(records, [](const IndexRecord& record) { return record.bytes == 0; });  // A header is among those.
  std::ranges::stable_sort(records, {}, &IndexRecord::subject);
  const Header header{.sorted_records = records.size(), .sorted_bytes = add_sizes(0, records)};
  return std::string(bytes_of(std::span(&header, 1))).append(bytes_of(std::span(records)));
}

std::vector<IndexRecord> IndexReader::all() const try {
  const std::optional<IndexFile> file = IndexFile::open(path_);
  return file ? file->read(std::min<std::size_t>(file->tail(), 1), file->end()) : std::vector<IndexRecord>();
} catch (const Error&) {
  return {};
}

std::vector<EntryId> IndexReader::builds_of(std::uint64_t subject, std::size_t most) const try {
  const std::optional<IndexFile> file = IndexFile::open(path_);
  if (!file) return {};
  std::vector<IndexRecord> records = file->sorted_up_to(subject, most);

  // It never waits: in a child, the holder may be a thread that the fork left behind.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  Tail unshared;
  Tail& tail = lock ? tail_ : unshared;
  if (!is_unchanged(tail.read_at, file->status())) tail = {file->status(), file->subjects_of_tail()};
  for (auto found = tail.subjects.begin();
       (found = std::find(found, tail.subjects.end(), subject)) != tail.subjects.end(); ++found) {
    const std::size_t position = file->tail() + static_cast<std::size_t>(found - tail.subjects.begin());
    records.push_back(file->read(position, position + 1).front());
  }

  std::vector<EntryId> ids;
  for (auto record = records.rbegin(); record != records.rend() && ids.size() < most; ++record) {
    if (record->subject == subject) ids.push_back(record->id);
  }
  return ids;
} catch (const Error&) {
  return {};
}

std::optional<std::uint64_t> IndexReader::bytes() const try {
  const std::optional<IndexFile> file = IndexFile::open(path_);
  return file ? std::optional(file->bytes()) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

IndexWriter::IndexWriter(Path path, const Path& lock_path)
    : path_(std::move(path)), lock_(lock_path, Digest()), fd_(open_shared_file(path_)) {
  lock_.acquire(kLockPatience);
}

std::uint64_t IndexWriter::size() const {
  struct stat status{};
  if (fstat(fd_.get(), &status) != 0) return 0;
  return static_cast<std::uint64_t>(status.st_size) / kRecordBytes * kRecordBytes;
}

bool IndexWriter::needs_rebuilding() const { return size() == 0 || size() >= kMaxIndexBytes - kRecordBytes; }

void IndexWriter::append(const IndexRecord& record) const {
  write_tail(size(), bytes_of(std::span(&record, 1)));
  const std::optional<IndexFile> file = IndexFile::open(path_);
  if (file && file->end() - file->tail() > kMaxTail) replace(file->read(0, file->end()));
}

void IndexWriter::replace(std::vector<IndexRecord> records) const { write_tail(0, encode_index(std::move(records))); }

std::chrono::nanoseconds IndexWriter::now() const {
  struct stat status{};
  if (futimens(fd_.get(), nullptr) == 0 && fstat(fd_.get(), &status) == 0) return modification_time(status);
  return std::chrono::system_clock::now().time_since_epoch();
}

// Writing comes before truncating, so a writer that dies leaves too many records, which only brings a sweep forward.
void IndexWriter::write_tail(std::uint64_t offset, std::string_view bytes) const {
  const bool whole = pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
  [[maybe_unused]] const int ignored = ftruncate(fd_.get(), whole ? static_cast<off_t>(offset + bytes.size()) : 0);
}

}  // namespace kjit
