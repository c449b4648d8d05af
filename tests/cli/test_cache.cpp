#include "cli/user.hpp"

namespace kjit::testing {

TEST_CASE("a cache that doesn't exist is empty, and stays uncreated") {
  const User user;
  const Json empty{{"directory", user.cache().string()}, {"bytes", 0}, {"damaged", 0}, {"entries", Json::array()}};
  CHECK(user.json("cache ls") == empty);
  CHECK(user.json("cache verify") == empty);
  CHECK(user.json("cache clear").at("removed") == 0);
  CHECK_FALSE(std::filesystem::exists(user.cache()));
}

TEST_CASE("ls describes each entry") {
  const User user;
  user.json("prewarm store_cache row_bytes=64 --arch 80");
  REQUIRE(user.entries().size() == 1);
  const Path file = user.entries().front();

  const Json entries = user.json("cache ls").at("entries");
  REQUIRE(entries.size() == 1);
  CHECK(entries.at(0).at("spec") == "store_cache row_bytes=64");
  CHECK(entries.at(0).at("target") == "sm_80");
  CHECK(entries.at(0).at("path") == file.string());
  CHECK(entries.at(0).at("bytes") == std::filesystem::file_size(file));
  CHECK_THAT(user.kjit("cache ls").out, mentions("store_cache row_bytes=64") && mentions("1 entry,"));
}

TEST_CASE("verify finds a flipped bit, and prewarm heals it") {
  const User user;
  const std::string request = "prewarm store_cache row_bytes=64,128";
  user.json(request);
  CHECK(user.json("cache verify").at("damaged") == 0);

  const Path file = user.entries().at(0);
  std::string bytes = read_file(file);
  bytes[bytes.size() / 2] ^= 1;
  write_file(file, bytes);
  const Json report = user.json("cache verify", 1);
  CHECK(report.at("damaged") == 1);
  CHECK(element_with(report.at("entries"), "path", file).contains("damage"));
  CHECK_THAT(user.kjit("cache verify").out, mentions("damaged: " + file.string()));

  CHECK(user.json(request).at("compiled") == 1);
  CHECK(user.json("cache verify").at("damaged") == 0);
}

TEST_CASE("clear removes the entries, and nobody else's files") {
  const User user;
  user.json("prewarm store_cache row_bytes=64,128");
  const Path notes = write_file(user.cache() / "notes.txt", "mine");
  CHECK(user.json("cache clear").at("removed") == 2);
  CHECK(user.entries().empty());
  CHECK(read_file(notes) == "mine");
}

TEST_CASE("gc trims the cache to the cap in its environment") {
  User user;
  user.json("prewarm store_cache row_bytes=64,128");
  const auto bytes = user.json("cache ls").at("bytes").get<std::uint64_t>();
  CHECK(user.json("cache gc").at("removed") == 0);
  user.set("KJIT_CACHE_MAX_SIZE", std::to_string(bytes - 1));
  CHECK(user.json("cache gc").at("removed") == 1);
  CHECK(user.entries().size() == 1);
  user.set("KJIT_CACHE_MAX_SIZE", "plenty");
  CHECK(user.kjit("cache gc").status == 2);
}

TEST_CASE("a manifest's kernels are exported, imported, and then need no NVRTC") {
  User user;
  user.json("prewarm store_cache row_bytes=64,128");
  write_file(user.home() / "some.txt", "store_cache row_bytes=64\n");
  write_file(user.home() / "none.txt", "# nothing\n");
  CHECK(user.json("cache export all").at("exported") == 2);
  CHECK(user.json("cache export some --manifest some.txt --arch 90").at("exported") == 1);
  CHECK(user.kjit("cache export none --manifest none.txt --arch 90").status != 0);
  CHECK(user.kjit("cache export all").status == 1);

  user.json("cache clear");
  user.remove_nvrtc();
  CHECK(user.json("cache import some").at("imported") == 1);
  CHECK(user.kjit("can-use store_cache row_bytes=64").status == 0);
  CHECK(user.kjit("can-use store_cache row_bytes=128").status == 1);
  CHECK(user.json("cache import all").at("present") == 1);
}

TEST_CASE("inspect says why it had to compile") {
  User user;
  user.json("prewarm store_cache row_bytes=64");
  user.set("KJIT_PDL", "0");
  CHECK_THAT(user.kjit("inspect store_cache row_bytes=64").out, mentions("option -DKJIT_USE_PDL removed"));
  CHECK(user.json("inspect store_cache row_bytes=64").at("differences").empty());
}

}  // namespace kjit::testing
