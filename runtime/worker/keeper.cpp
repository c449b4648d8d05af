// NVRTC takes a precompiled header only as a named file, and wants a temporary one too. Named files would outlive a
// killed process, and NVRTC is barred from opening any. So this program defines fopen, mkstemp and remove for the
// libraries that it loads, and lends NVRTC two descriptors that are already open. A release that asks in another way
// meets the bar, and the host then compiles without a precompiled header.

#include "worker/keeper.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "base/fork_server.hpp"
#include "base/refusal.hpp"
#include "base/strings.hpp"
#include "compile/precompiler.hpp"

namespace kjit {
namespace {

/// As TMPDIR. Nothing can be created below it.
constexpr const char* kNowhere = "/dev/null";

constexpr int kUnitIdDigits = 8;

struct Loans {
  std::string pch_name;
  int pch = -1;
  int temporary = -1;
};

/// Set only in a fork that compiles.
Loans* loans = nullptr;

/// -1 for any other file, and for one that has been handed over.
int take_loan(std::string_view path) {
  if (loans == nullptr) return -1;
  if (path == loans->pch_name) return std::exchange(loans->pch, -1);
  return path.starts_with(kNowhere) ? std::exchange(loans->temporary, -1) : -1;
}

/// Whether a log may be other than a plain compile would give. NVRTC calls a want of memory or of a file catastrophic.
bool may_be_about_pch(std::string_view log) {
  constexpr std::array kWords{"precompiled header", "pch file", "pch heap", "catastrophic error"};
  const std::string lower = lowercase(log);
  return std::ranges::any_of(kWords, [&](const char* words) { return lower.find(words) != std::string::npos; });
}

std::uint64_t size_of(const Fd& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 ? static_cast<std::uint64_t>(status.st_size) : 0;
}

/// NVRTC puts an id of the unit into each name with internal linkage. Empty if there is no such name.
std::string unit_id_in(std::string_view ptx) {
  constexpr std::string_view kBefore = "_kjit_unit_cu_";
  const std::size_t start = ptx.find(kBefore);
  return start != std::string_view::npos ? std::string(ptx.substr(start + kBefore.size(), kUnitIdDigits)) : "";
}

/// What a keeper's forks start from. They share the two files, which the first one fills.
struct Keeper {
  std::string library;
  Recipe recipe;
  Fd pch{memfd_create("kjit-pch", MFD_CLOEXEC)};
  /// The id is a checksum of the first external name that is defined, or else the random seed. A precompiled header
  /// forgets that name, so a compile that uses one is given the id as its seed, and gets the same names as any other.
  Fd unit_id{memfd_create("kjit-unit-id", MFD_CLOEXEC)};

  std::string known_unit_id() const {
    std::string id(kUnitIdDigits, '\0');
    return pread(unit_id.get(), id.data(), id.size(), 0) == kUnitIdDigits ? id : "";
  }

  /// Empty if it can't vouch for the cubin.
  std::optional<Compiled> compile() const {
    const bool is_made = size_of(pch) != 0;
    // NVRTC checks that the name is a regular file's. Opening it again gives this fork an offset of its own.
    static Loans lent{.pch_name = text("/proc/self/fd/{}", pch.get())};
    lent.pch = open(lent.pch_name.c_str(), (is_made ? O_RDONLY : O_WRONLY) | O_CLOEXEC);
    lent.temporary = open("/dev/zero", O_RDWR | O_CLOEXEC);  // It is only ever mapped, privately, for blank memory.
    loans = &lent;

    std::vector<std::string> options{
        (is_made ? "-use-pch=" : "-create-pch=") + lent.pch_name, "-pch-messages=false",
        "-diag-suppress=639,20283",             // That none was made, which the empty file shows.
        "-instantiate-templates-in-pch=false",  // It saves little, and could change their order.
    };
    const std::string known_id = known_unit_id();
    if (!known_id.empty()) options.push_back("-frandom-seed=0x" + known_id);
    Compiled compiled = run_nvrtc(library, recipe, true, Venue::kWorker, options);

    const std::string id = compiled.compiler >= kFirstWithSeed ? unit_id_in(compiled.ptx) : "";
    if (!is_made && pwrite(unit_id.get(), id.data(), id.size(), 0) < 0) return std::nullopt;
    if (is_made && !id.empty() && id != known_id) return std::nullopt;
    return may_be_about_pch(compiled.warnings) ? std::nullopt : std::optional(std::move(compiled));
  }

  /// Runs in a fork.
  std::string answer(std::string_view request) {
    bool with_ptx = false;
    recipe.entries.clear();
    from_wire(request, recipe.entries, with_ptx);
    try {
      std::optional<Compiled> compiled = compile();
      if (compiled && !with_ptx) compiled->ptx.clear();
      if (compiled) return to_wire(*compiled, size_of(pch));
    } catch (const Verdict& verdict) {
      if (!may_be_about_pch(verdict.what())) throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a plain compile will tell.
    }
    return {};
  }
};

}  // namespace

std::string serve_keep(std::string_view request) {
  Keeper keeper;
  std::uint64_t heap_bytes = 0;
  from_wire(request, keeper.library, keeper.recipe, heap_bytes);
  setenv("TMPDIR", kNowhere, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  if (keeper.pch && keeper.unit_id && reserve_pch_heap(keeper.library, heap_bytes)) {
    serve_forks(kKeeperIdleLimit, [&](std::string_view call) { return keeper.answer(call); });
  }
  return {};
}

}  // namespace kjit

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" [[gnu::visibility("default")]] FILE* fopen(const char* path, const char* mode) {
  if (const int fd = kjit::take_loan(path); fd >= 0) return fdopen(fd, mode);
  return reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"))(path, mode);
}

/// How NVRTC 13.5 asks for its temporary.
extern "C" [[gnu::visibility("default")]] int mkstemp(char* pattern) {
  const int fd = kjit::take_loan(pattern);
  return fd >= 0 ? fd : mkostemp(pattern, 0);
}

/// NVRTC removes the old precompiled header before it writes one.
extern "C" [[gnu::visibility("default")]] int remove(const char* path) noexcept {
  if (kjit::loans != nullptr && path == kjit::loans->pch_name) return 0;
  return reinterpret_cast<decltype(&remove)>(dlsym(RTLD_NEXT, "remove"))(path);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
