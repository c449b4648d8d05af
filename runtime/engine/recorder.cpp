#include "engine/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "cache/key_lock.hpp"
#include "spec/manifest.hpp"

namespace kjit {
namespace {

/// The lines that the manifest lacks. Throws if it is some other kind of file, which must not be written to.
std::string missing_lines(std::vector<Statement> wanted, std::string_view manifest, const Path& file) {
  for_each_statement(manifest, file, [&](const Statement& present) {
    std::erase_if(wanted, [&](const Statement& statement) {
      // A template is known by its label, so a person's edit of its paths stands.
      const bool is_template = statement.kind == Statement::Kind::kTemplate;
      return statement.kind == present.kind && statement.name == present.name &&
             (is_template || statement.words == present.words);
    });
  });
  if (wanted.empty()) return {};
  std::string lines = manifest.empty() ? std::string(kManifestHeader) : "";
  if (!manifest.ends_with('\n')) lines += '\n';
  for (const Statement& statement : wanted) lines.append(statement.text()).append("\n");
  return lines;
}

}  // namespace

void Recorder::record(const Spec& spec) {
  if (file_.empty() || tried_[{spec.template_id(), 0, spec.values()}].test_and_set()) return;
  try {
    // With PDL switched off, no target has a say.
    append(config_->pdl ? spec : spec.resolved(Target(), false));
  } catch (const std::exception& error) {
    if (warned_.test_and_set()) return;
    (*log_)(LogLevel::kWarn, "KJIT_RECORD: {} is not recorded, nor perhaps others: {}", spec.text(), error.what());
  }
}

void Recorder::append(const Spec& spec) const {
  make_directories(file_.parent_path(), 0777);
  const Fd out(open(file_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0664));
  if (!out) fail_errno("open", file_);

  // Without the lock a line may be written twice, which readers don't mind. One write keeps it whole either way.
  KeyLock lock(std::filesystem::canonical(file_), Digest());
  const bool alone = lock.acquire(config_->lock_timeout) == KeyLock::State::kHeld;

  const std::optional<InputFile> in = InputFile::open(file_);
  if (!in) fail(ErrorKind::kInvalidArgument, "{} is not a regular file", file_);
  const std::string manifest = in->read_all(kMaxManifestBytes);
  const std::string lines = missing_lines(statements_of(spec), manifest, file_);
  if (lines.empty()) return;
  if (manifest.size() + lines.size() > kMaxManifestBytes) {
    fail(ErrorKind::kInvalidArgument, "{} would pass the limit of {} bytes", file_, kMaxManifestBytes);
  }

  const ssize_t written = write(out.get(), lines.data(), lines.size());
  if (written < 0) fail_errno("write", file_);
  if (written == std::ssize(lines)) return;
  // Half of row_bytes=2048 would read as another kernel.
  const bool undone = alone && ftruncate(out.get(), static_cast<off_t>(manifest.size())) == 0;
  fail(ErrorKind::kIo, "there is no room to add to {}{}", file_, undone ? "" : ", whose last line is cut short");
}

}  // namespace kjit
