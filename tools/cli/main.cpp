#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "cli/commands.hpp"
#include "cli/selection_options.hpp"
#include "kjit/error.hpp"
#include "runtime/base/printable.hpp"

namespace kjit::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "kjit " KJIT_VERSION);
    app_.footer("Exit status: 0 success or yes, 1 failure or no, 2 bad usage. Settings are KJIT_* variables.");
    app_.require_subcommand(0, 1);
    add_kernel_commands();
    add_cache_commands();
    add_machine_commands();
  }

  Exit run(std::span<char*> arguments) {
    // Read ahead of the parser, whose own errors need it.
    const auto is_json = [](std::string_view argument) { return argument == "--json"; };
    format_ = std::ranges::any_of(arguments, is_json) ? Format::kJson : Format::kText;
    try {
      app_.parse(static_cast<int>(arguments.size()), arguments.data());
      const auto action = actions_.find(&chosen());
      if (action == actions_.end()) return fail(Exit::kUsage, missing_command());
      const Exit status = action->second();
      if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot write the output");
      return status;
    } catch (const CLI::Success& request) {  // --help or --version
      app_.exit(request);
      return Exit::kSuccess;
    } catch (const CLI::ParseError& error) {
      if (!actions_.contains(&chosen())) return fail(Exit::kUsage, missing_command());
      return fail(Exit::kUsage, std::string(error.what()) + "; see " + path_of(chosen()) + " --help");
    } catch (const Error& error) {
      return fail(error.kind() == ErrorKind::kInvalidArgument ? Exit::kUsage : Exit::kFailure, error.what());
    } catch (const std::exception& error) {
      return fail(Exit::kFailure, error.what());
    }
  }

 private:
  void add_kernel_commands() {
    add_kernel_filter(
        add(app_, "list", "Show the kernels, their parameters and rules", [this] { return list(kernel_, format_); }));

    add_one_spec(add(app_, "can-use", "Answer yes, or no with the reason, by building the kernel",
                     [this] { return can_use(selection_, format_); }));

    CLI::App& warm = add(app_, "prewarm", "Compile what is missing from the cache, in parallel",
                         [this] { return prewarm(selection_, prewarm_, format_); });
    add_selection(warm, selection_, "Default, with no --manifest or --model: the common set of every kernel");
    add_arch(warm, "A,B", "Architectures, as sm_90, 90 or 9.0; default: the local GPUs'");
    warm.add_option("-j,--jobs", prewarm_.jobs,
                    "Compiles at a time, up to KJIT_JOBS; default: as many as the CPUs and memory allow")
        ->transform(as_decimal)
        ->check(CLI::Range(1, kMaxJobs));
    warm.add_flag("--dry-run", prewarm_.dry_run, "Say what is missing and why it is wanted, and compile nothing");

    CLI::App& look = add(app_, "inspect", "Show a kernel's key inputs, registers, shared memory and spills",
                         [this] { return inspect(selection_, inspect_, format_); });
    add_one_spec(look);
    look.add_flag("--ptx", inspect_.ptx, "Print the PTX instead");
    look.add_option("--cubin", inspect_.cubin_file, "Write the cubin to this file")->type_name("FILE");
  }

  void add_cache_commands() {
    CLI::App& cache = *app_.add_subcommand("cache", "Look after the cache");
    add(cache, "ls", "List the entries", [this] { return cache_ls(format_); });
    add(cache, "verify", "Read every entry whole, and fail if one is damaged",
        [this] { return cache_verify(format_); });
    add(cache, "clear", "Remove every entry", [this] { return cache_clear(format_); });
    add(cache, "gc", "Trim the cache to KJIT_CACHE_MAX_SIZE, and remove abandoned temporaries",
        [this] { return cache_gc(format_); });

    CLI::App& out = add(cache, "export", "Copy verified entries into a bundle, which serves as a read-only cache",
                        [this] { return cache_export(bundle_, selection_, format_); });
    out.add_option("folder", bundle_, "A new or empty folder")->required();
    add_selection(out, selection_, "Default, with no --manifest or --model: every entry");
    add_arch(out, "A,B", "Architectures; default: the local GPUs' for a selection, and otherwise all");

    add(cache, "import", "Verify a bundle, and add its entries", [this] { return cache_import(bundle_, format_); })
        .add_option("folder", bundle_, "As cache export wrote it")
        ->required();
  }

  void add_machine_commands() {
    add(app_, "doctor", "Check the driver, GPUs, NVRTC, worker and cache", [this] { return doctor(format_); });
    add_kernel_filter(add(app_, "selftest", "Run the ops on the GPU and check their results",
                          [this] { return selftest(kernel_, format_); }));
    add_kernel_filter(add(app_, "bench", "Time the ops against the card's measured limit",
                          [this] { return bench(kernel_, format_); }));
  }

  CLI::App& add(CLI::App& parent, const std::string& name, const std::string& summary, std::function<Exit()> action) {
    CLI::App* command = parent.add_subcommand(name, summary);
    command->add_flag("--json")->description("Print one JSON object");
    actions_[command] = std::move(action);
    return *command;
  }

  void add_kernel_filter(CLI::App& command) { command.add_option("kernel", kernel_, "Only this kernel"); }

  void add_one_spec(CLI::App& command) {
    command.add_option("kernel", selection_.kernel, "As kjit list names it")->required();
    command.add_option("params", selection_.assignments, "name=value");
    add_template_options(command, selection_.declared);
    add_arch(command, "A", "The architecture, as sm_90, 90 or 9.0; default: the local GPU's");
  }

  void add_arch(CLI::App& command, const std::string& value, const std::string& help) {
    command.add_option("--arch", selection_.archs, help)->type_name(value)->allow_extra_args(false);
  }

  /// The innermost command that was named.
  const CLI::App& chosen() const {
    const CLI::App* command = &app_;
    while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
    return *command;
  }

  static std::string path_of(const CLI::App& command) {
    std::string path = command.get_name();
    for (const CLI::App* outer = command.get_parent(); outer != nullptr; outer = outer->get_parent()) {
      path.insert(0, outer->get_name() + " ");
    }
    return path;
  }

  std::string missing_command() const {
    const std::vector<std::string> unknown = chosen().remaining();
    std::string message = unknown.empty() ? "expected a command" : "'" + unknown.front() + "' is not a command";
    std::string separator = "; the commands of " + path_of(chosen()) + " are ";
    for (const CLI::App* command : chosen().get_subcommands([](const CLI::App*) { return true; })) {
      message += std::exchange(separator, ", ") + command->get_name();
    }
    return message;
  }

  Exit fail(Exit status, const std::string& message) const {
    // Bad usage takes one line to tell, so a line end in it came from an argument.
    report_error(status == Exit::kUsage ? printable(message) : message, format_);
    return status;
  }

  static constexpr int kMaxJobs = 1024;

  CLI::App app_{"Compiles CUDA kernel templates into a cache of cubins, and looks after it.", "kjit"};
  std::map<const CLI::App*, std::function<Exit()>> actions_;
  Format format_ = Format::kText;
  std::string kernel_;
  std::string bundle_;
  Selection selection_;
  PrewarmFlags prewarm_;
  InspectFlags inspect_;
};

}  // namespace
}  // namespace kjit::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the table of options above can throw here.
int main(int argc, char** argv) {
  return static_cast<int>(kjit::cli::CommandLine().run({argv, static_cast<std::size_t>(argc)}));
}
