#include "kjit/cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <tuple>
#include <utility>

#include "cli/commands.hpp"
#include "cli/deferred_signals.hpp"
#include "cli/json.hpp"
#include "cli/selection.hpp"
#include "cli/text.hpp"
#include "kjit/error.hpp"
#include "runtime/base/printable.hpp"

namespace kjit::cli {
namespace {

using Items = std::vector<cache::Item>;
using Winners = std::vector<cache::Winner>;

std::string directory_of(const Config& config) {
  std::string directory = cache::directory(config);
  if (directory.empty()) throw Error(ErrorKind::kIo, "there is no cache directory; set KJIT_CACHE_DIR or HOME");
  return directory;
}

Items sorted(Items items) {
  std::ranges::sort(items, {}, [](const cache::Item& item) { return std::tie(item.spec, item.target, item.path); });
  return items;
}

std::uint64_t total_bytes(const Items& items) {
  std::uint64_t bytes = 0;
  for (const cache::Item& item : items) bytes += item.bytes;
  return bytes;
}

std::uint64_t count_damaged(const Items& items, const Winners& winners) {
  const auto is_damaged = [](const auto& file) { return !file.damage.empty(); };
  return static_cast<std::uint64_t>(std::ranges::count_if(items, is_damaged) +
                                    std::ranges::count_if(winners, is_damaged));
}

/// In ISO 8601.
std::string last_use(const cache::Item& item) {
  const std::time_t seconds =
      std::chrono::floor<std::chrono::seconds>(std::chrono::nanoseconds(item.last_used)).count();
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

Json winner_json(const cache::Winner& winner) {
  Json record{{"path", winner.path.string()}, {"key", winner.key}};
  if (winner.damage.empty()) {
    record.update(
        {{"gpu", winner.gpu}, {"bucket", winner.bucket}, {"spec", winner.spec}, {"microseconds", winner.microseconds}});
  } else {
    record["damage"] = winner.damage;
  }
  return record;
}

Json items_json(const std::string& directory, const Items& items, const Winners& winners) {
  Json entries = Json::array();
  for (const cache::Item& item : items) {
    Json entry{{"path", item.path.string()}, {"key", item.key}, {"bytes", item.bytes}, {"last_used", last_use(item)}};
    if (item.damage.empty()) {
      entry.update({{"spec", item.spec}, {"target", item.target}, {"compiler", item.compiler}});
    } else {
      entry["damage"] = item.damage;
    }
    entries.push_back(entry);
  }
  Json listing{{"directory", directory},
               {"bytes", total_bytes(items)},
               {"damaged", count_damaged(items, winners)},
               {"entries", entries}};
  for (const cache::Winner& winner : winners) listing["winners"].push_back(winner_json(winner));
  return listing;
}

void print_damage_and_total(const std::string& directory, const Items& items, const Winners& winners) {
  const auto print_damage = [](const auto& file) {
    if (!file.damage.empty()) fmt::print("damaged: {}: {}\n", printable(file.path.native()), file.damage);
  };
  std::ranges::for_each(items, print_damage);
  std::ranges::for_each(winners, print_damage);
  fmt::print("{}, {} in {}\n", count_text(items.size(), "entry", "entries"), size_text(total_bytes(items)),
             printable(directory));
}

Exit remove_with(cache::Tally (*remove)(const Config&), Format format) {
  const Config config = Config::from_environment();
  const std::string directory = directory_of(config);
  const auto [files, bytes] = remove(config);
  if (format == Format::kJson) {
    print_json({{"directory", directory}, {"removed", files}, {"bytes", bytes}});
  } else {
    fmt::print("removed {}, {} from {}\n", count_text(files, "file", "files"), size_text(bytes), printable(directory));
  }
  return Exit::kSuccess;
}

}  // namespace

Exit cache_ls(Format format) {
  const Config config = Config::from_environment();
  const std::string directory = directory_of(config);
  const Items items = sorted(cache::list(config));
  const Winners winners = cache::winners(config);
  if (format == Format::kJson) {
    print_json(items_json(directory, items, winners));
    return Exit::kSuccess;
  }

  constexpr std::size_t kKeyDigits = 12;
  std::vector<std::vector<std::string>> rows{{"key", "target", "compiler", "size", "last used", "kernel"}};
  for (const cache::Item& item : items) {
    if (!item.damage.empty()) continue;
    rows.push_back(
        {item.key.substr(0, kKeyDigits), item.target, item.compiler, size_text(item.bytes), last_use(item), item.spec});
  }
  if (rows.size() > 1) print_table("lllrll", rows);

  rows = {{"key", "tuned on", "for", "time", "winner"}};
  for (const cache::Winner& winner : winners) {
    if (!winner.damage.empty()) continue;
    rows.push_back({winner.key.substr(0, kKeyDigits), printable(winner.gpu), printable(winner.bucket),
                    fmt::format("{:.2f} us", winner.microseconds), printable(winner.spec)});
  }
  if (rows.size() > 1) {
    fmt::print("\n");
    print_table("lllrl", rows);
  }
  print_damage_and_total(directory, items, winners);
  return Exit::kSuccess;
}

Exit cache_verify(Format format) {
  const Config config = Config::from_environment();
  const std::string directory = directory_of(config);
  const Items items = sorted(cache::verify(config));
  const Winners winners = cache::winners(config);
  const std::uint64_t damaged = count_damaged(items, winners);
  if (format == Format::kJson) {
    print_json(items_json(directory, items, winners));
  } else {
    print_damage_and_total(directory, items, winners);
    fmt::print("{} damaged{}{}\n", damaged,
               count_damaged(items, {}) > 0 ? "; each is rebuilt at its next use or prewarm" : "",
               count_damaged({}, winners) > 0 ? "; a tuning record is replaced by the next tuning" : "");
  }
  return damaged == 0 ? Exit::kSuccess : Exit::kFailure;
}

Exit cache_clear(Format format) { return remove_with(cache::clear, format); }

Exit cache_gc(Format format) { return remove_with(cache::gc, format); }

Exit cache_export(const std::string& folder, const Selection& selection, Format format) {
  const Plan plan = selection.empty() ? Plan() : plan_of(selection);
  // No specs would mean every entry.
  if (!selection.empty() && plan.specs().empty())
    throw Error(ErrorKind::kNotCached, "the selection names no kernel to export");
  const DeferredSignals signals;
  const cache::ExportOptions options{
      .specs = plan.specs(), .targets = all_targets(selection), .interrupted = DeferredSignals::is_pending};
  const auto [entries, bytes] = cache::export_bundle(Config::from_environment(), folder, options);
  if (format == Format::kJson) {
    print_json({{"bundle", folder}, {"exported", entries}, {"bytes", bytes}});
  } else {
    fmt::print("exported {}, {} to {}\n", count_text(entries, "entry", "entries"), size_text(bytes), printable(folder));
  }
  return Exit::kSuccess;
}

Exit cache_import(const std::string& folder, Format format) {
  const Config config = Config::from_environment();
  const std::string directory = directory_of(config);
  const auto [added, present] = cache::import_bundle(config, folder);
  if (format == Format::kJson) {
    print_json({{"directory", directory}, {"imported", added.files}, {"bytes", added.bytes}, {"present", present}});
  } else {
    fmt::print("imported {}, {} into {}; {} already there\n", count_text(added.files, "entry", "entries"),
               size_text(added.bytes), printable(directory), present);
  }
  return Exit::kSuccess;
}

}  // namespace kjit::cli
