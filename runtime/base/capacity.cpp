#include "base/capacity.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#include "base/strings.hpp"

namespace kjit {
namespace {

constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

/// A file's number at this place. 0 or less stands for none: v1 writes -1 and v2 "max", and the file may be missing.
std::int64_t number_in(const Path& file, int place = 0) {
  std::ifstream in(file);
  std::int64_t number = 0;
  while (place-- >= 0) in >> number;
  return in ? number : 0;
}

/// What cgroups allow.
struct Room {
  std::int64_t cpus = kUnlimited;
  std::int64_t bytes = kUnlimited;

  void narrow(const Room& other) { *this = {std::min(cpus, other.cpus), std::min(bytes, other.bytes)}; }
};

std::int64_t by_cpu(std::int64_t quota, std::int64_t period) {
  return quota > 0 && period > 0 ? (quota + period - 1) / period : kUnlimited;
}

/// Cached files count towards a limit too, but give way. So what is in use is the anonymous and shared memory.
std::int64_t by_memory(const Path& limit_file, std::string_view anonymous, std::string_view shared) {
  std::int64_t left = number_in(limit_file);
  if (left <= 0) return kUnlimited;
  std::ifstream stat(limit_file.parent_path() / "memory.stat");
  std::string name;
  for (std::int64_t bytes = 0; stat >> name >> bytes;) {
    if (name == anonymous || name == shared) left -= bytes;
  }
  return std::max<std::int64_t>(left, 0);
}

/// `controller` is empty for v2.
Room allowed_by(const Path& group, std::string_view controller) {
  if (controller == "cpu") {
    return {.cpus = by_cpu(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"))};
  }
  if (controller == "memory") return {.bytes = by_memory(group / "memory.limit_in_bytes", "total_rss", "total_shmem")};
  return {
      by_cpu(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1)),
      std::min(by_memory(group / "memory.max", "anon", "shmem"), by_memory(group / "memory.high", "anon", "shmem"))};
}

/// Every ancestor's limits bind too. In a container the mount's top is the container's own group, and the folders
/// named below it may not exist.
Room allowed_along(Path group, const Path& member, std::string_view controller) {
  Room room = allowed_by(group, controller);
  for (const Path& step : member.relative_path()) room.narrow(allowed_by(group /= step, controller));
  return room;
}

Room room_under(const Path& root) {
  const Path mounts = root / "sys/fs/cgroup";
  Room room;
  // A line is "4:cpu,cpuacct:/a/b" for v1, and "0::/a/b" for v2.
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, member; std::getline(memberships, id, ':') &&
                                            std::getline(memberships, controllers, ':') &&
                                            std::getline(memberships, member);) {
    if (controllers.empty()) room.narrow(allowed_along(mounts, member, ""));
    for (const std::string_view controller : split(controllers, ",")) {
      if (controller == "cpu" || controller == "memory")
        room.narrow(allowed_along(mounts / controllers, member, controller));
    }
  }
  return room;
}

}  // namespace

std::size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return static_cast<std::size_t>(CPU_COUNT(&cores));
  return std::thread::hardware_concurrency();
}

std::uint64_t memory_left(const Path& root) { return static_cast<std::uint64_t>(room_under(root).bytes); }

std::size_t compiles_that_fit(std::size_t cores, const Path& root) {
  const Room room = room_under(root);
  const std::size_t by_bytes = static_cast<std::uint64_t>(room.bytes) / kBytesPerCompile;
  return std::max<std::size_t>(std::min({cores, static_cast<std::size_t>(room.cpus), by_bytes}), 1);
}

}  // namespace kjit
