#include "engine/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "cache/key_lock.hpp"
#include "spec/manifest.hpp"

namespace kjit {
namespace {

/// A template is known by its label, so a person's edit of its paths stands.
std::string identity_of(Statement statement) {
  if (statement.kind == Statement::Kind::kTemplate) statement.words.clear();
  return statement.text();
}

constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
constexpr std::uint8_t kSpace = 1;
constexpr std::uint8_t kOdd = 2;

/// For each character: 0 if it is common in a word, else kSpace or kOdd.
constexpr auto kCharacterKinds = [] {
  std::array<std::uint8_t, 256> kinds{};
  kinds.fill(kOdd);
  for (const std::string_view common : {kLetters, std::string_view("0123456789=@")}) {
    for (const char c : common) kinds[static_cast<unsigned char>(c)] = 0;
  }
  kinds[' '] = kSpace;
  return kinds;
}();

/// Whether a line is a spec's statement in the very form that `Statement::text` gives. Most are, and need no parsing.
bool is_tidy(std::string_view line) {
  unsigned untidy = 0;
  unsigned before = 0;
  for (const char c : line) {
    const unsigned kind = kCharacterKinds[static_cast<unsigned char>(c)];
    untidy |= kind & (before | kOdd);  // An odd character, or a second space.
    before = kind;
  }
  const std::size_t equals = line.find('=');
  return untidy == 0 && equals != std::string_view::npos && line.find(' ') < equals && line.back() != ' ' &&
         kLetters.find(line.front()) != std::string_view::npos && !line.starts_with("template ");
}

/// Undoes an append that was cut short: half of row_bytes=2048 would read as another kernel. Where others may be
/// appending too, the bytes are blanked instead of cut off.
bool take_back(const Fd& out, off_t written, bool alone) {
  const off_t end = lseek(out.get(), 0, SEEK_CUR);
  if (alone && lseek(out.get(), 0, SEEK_END) == end) return ftruncate(out.get(), end - written) == 0;
  const std::string blank(static_cast<std::size_t>(written), '\n');
  // Under O_APPEND, Linux would ignore the offset.
  return fcntl(out.get(), F_SETFL, 0) == 0 && pwrite(out.get(), blank.data(), blank.size(), end - written) == written;
}

}  // namespace

/// The statements that a manifest holds, by their hashes. Each byte of the file is read once, not at each append.
class Recorder::Contents {
 public:
  /// Throws if it is some other kind of file, which must not be written to.
  void catch_up(const InputFile& file, const Path& path) {
    const bool only_grew = file.status().st_ino == inode_ && file.read(size_ - tail_.size(), tail_.size()) == tail_;
    if (!only_grew) *this = {};
    inode_ = file.status().st_ino;
    const std::string added = size_ == 0 ? file.read_all(kMaxManifestBytes) : file.read(size_, kMaxManifestBytes);
    try {
      add_lines(added, path);
    } catch (const Error&) {
      for_each_statement(file.read_all(kMaxManifestBytes), path, [](const Statement&) {});  // For the line's number.
      throw;
    }
    size_ += added.size();
    tail_ += std::string_view(added).substr(added.size() - std::min(added.size(), kTailBytes));
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kTailBytes));
  }

  /// What to append so that the manifest has these statements.
  std::string missing_lines(const std::vector<Statement>& wanted) const {
    std::string lines;
    for (const Statement& statement : wanted) {
      const std::size_t hash = std::hash<std::string_view>()(identity_of(statement));
      const std::vector<std::size_t>& bucket = hashes_[hash % hashes_.size()];
      if (std::ranges::find(bucket, hash) == bucket.end()) lines.append(statement.text()).append("\n");
    }
    if (lines.empty() || tail_.ends_with('\n')) return lines;
    return text("{}\n{}", size_ == 0 ? kManifestHeader : "", lines);
  }

  std::uint64_t size() const { return size_; }

 private:
  /// If the file's last bytes are where they were, nobody has edited it.
  static constexpr std::size_t kTailBytes = 256;

  void add_lines(std::string_view rest, const Path& path) {
    while (!rest.empty()) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      if (is_tidy(line)) {
        add(line);
      } else {
        for_each_statement(line, path, [&](const Statement& statement) { add(identity_of(statement)); });
      }
    }
  }

  void add(std::string_view identity) {
    const std::size_t hash = std::hash<std::string_view>()(identity);
    hashes_[hash % hashes_.size()].push_back(hash);
  }

  ino_t inode_ = 0;
  std::uint64_t size_ = 0;
  std::string tail_;
  /// A set with a node for each line would take longer to fill than the file takes to read.
  std::array<std::vector<std::size_t>, 256> hashes_;
};

Recorder::~Recorder() { delete contents_.load(); }

bool Recorder::record(const Spec& spec) {
  if (file_.empty()) return true;
  Slot& slot = slots_[{spec.template_id(), 0, spec.values()}];
  if (slot.done) return true;
  if (slot.refusal.standing() != nullptr) return false;
  try {
    slot.done = slot.refusal.attempt(Refusal::Retry::kEagerly, false, [&] {
      // With PDL switched off, no target has a say.
      append(config_->pdl ? spec : spec.resolved(Target(), false));
      return true;
    });
  } catch (const Error& error) {
    if (!warned_.test_and_set()) {
      (*log_)(LogLevel::kWarn, "KJIT_RECORD: {} is not recorded, nor perhaps others: {}", spec.text(), error.what());
    }
  }
  return slot.done;
}

void Recorder::append(const Spec& spec) {
  make_directories(file_.parent_path(), 0777);
  const Fd out(open(file_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0664));
  if (!out) fail_errno("open", file_);

  // Without the lock a line may be written twice, which readers don't mind. One write keeps it whole either way.
  std::error_code unresolved;
  KeyLock lock(std::filesystem::canonical(file_, unresolved), Digest());
  const bool alone = lock.acquire(config_->lock_timeout) == KeyLock::State::kHeld;

  const std::optional<InputFile> in = InputFile::open(file_);
  if (!in) fail(ErrorKind::kInvalidArgument, "{} is not a regular file", file_);
  std::unique_ptr<Contents> contents(contents_.exchange(nullptr));
  if (!contents) contents = std::make_unique<Contents>();
  contents->catch_up(*in, file_);
  const std::string lines = contents->missing_lines(statements_of(spec));
  const std::uint64_t size = contents->size();
  delete contents_.exchange(contents.release());

  if (lines.empty()) return;
  if (size + lines.size() > kMaxManifestBytes) {
    fail(ErrorKind::kInvalidArgument, "{} would pass the limit of {} bytes", file_, kMaxManifestBytes);
  }
  const ssize_t written = write(out.get(), lines.data(), lines.size());
  if (written < 0) fail_errno("write", file_);
  if (written == std::ssize(lines)) return;
  const bool undone = take_back(out, written, alone);
  fail(ErrorKind::kIo, "there is no room to add to {}{}", file_, undone ? "" : ", whose last line is cut short");
}

}  // namespace kjit
