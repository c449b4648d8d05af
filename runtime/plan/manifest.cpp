#include "spec/manifest.hpp"

#include <map>
#include <set>

#include "base/format.hpp"
#include "kjit/ops/registry.hpp"
#include "plan/readers.hpp"

namespace kjit {
namespace {

class ManifestReader {
 public:
  explicit ManifestReader(const Path& file) : file_(file), folder_(absolute_path(file).parent_path()) {}

  Plan read(std::string_view bytes) && {
    // Two passes, since a template may follow its uses.
    for_each_statement(bytes, file_, [this](const Statement& statement) {
      if (statement.kind == Statement::Kind::kTemplate) declare(statement);
    });
    for_each_statement(bytes, file_, [this](const Statement& statement) {
      if (statement.kind == Statement::Kind::kSpecs && lines_.insert(statement.text()).second) expand(statement);
    });
    if (plan_.specs().empty()) plan_.note(text("{} lists no specialization", file_));
    return std::move(plan_);
  }

 private:
  struct Declared {
    Statement statement;
    Template kernel;
  };

  void declare(const Statement& statement) {
    if (const auto known = declared_.find(statement.name); known != declared_.end()) {
      if (known->second.statement.words == statement.words) return;
      fail(ErrorKind::kInvalidArgument, "line {} declares {} differently; drop one, or name one {}@other",
           known->second.statement.line, statement.name, statement.kernel());
    }
    const Template kernel(declaration_of(statement, folder_));
    declared_.emplace(statement.name, Declared{statement, kernel});
    plan_.keep(kernel);
  }

  const Template& template_of(const Statement& statement) const {
    if (const auto known = declared_.find(statement.name); known != declared_.end()) return known->second.kernel;
    if (statement.kernel() == statement.name) return ops::builtin(statement.name);
    fail(ErrorKind::kInvalidArgument, "no template line declares {}", statement.name);
  }

  void expand(const Statement& statement) {
    std::string assignments;
    for (const std::string& word : statement.words) assignments.append(word).append(" ");
    const std::vector<Spec> specs = template_of(statement).expand(assignments);
    // Overlapping lists count again, or a short file could keep the reader busy for hours.
    expanded_ += specs.size();
    if (expanded_ > Plan::kMaxSpecs) {
      fail(ErrorKind::kInvalidArgument, "the manifest expands to more than {} specializations", Plan::kMaxSpecs);
    }
    const std::string origin = text("{}:{}", file_, statement.line);
    for (const Spec& spec : specs) plan_.add(spec, origin);
  }

  Path file_;
  Path folder_;
  Plan plan_;
  std::map<std::string, Declared> declared_;
  std::set<std::string> lines_;
  std::size_t expanded_ = 0;
};

}  // namespace

Plan read_manifest(std::string_view bytes, const Path& file) { return ManifestReader(file).read(bytes); }

}  // namespace kjit
