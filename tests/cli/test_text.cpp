// Values and paths as people write them, and text that must stay text.

#include "cli/user.hpp"

namespace kjit::testing {

TEST_CASE("a number with thousands separators is refused, and a list is not") {
  const User user;
  for (const std::string value :
       {"4,096", "1,048,576", "'4, 096'", "512,2,048", "16,384", "12,288", "262,144", "4_096", "4.096"}) {
    write_file(user.home() / "m", "store_cache row_bytes=" + value);
    for (const std::string& selection : {"store_cache row_bytes=" + value, std::string("--manifest m")}) {
      INFO(selection << " " << value);
      CHECK_THAT(text_of(user.json("prewarm --dry-run " + selection, 2).at("error")), mentions("row_bytes="));
    }
  }
  for (const std::string list : {"64,128", "64,512", "384,16", "512,1024"}) {
    CHECK(user.json("prewarm --dry-run store_cache row_bytes=" + list).at("missing") == 2);
  }
  for (const std::string jobs : {"1,000", "+010", "0x10", "true"}) {
    CHECK_THAT(text_of(user.json("prewarm --dry-run -j " + jobs, 2).at("error")), mentions("decimal"));
  }
}

TEST_CASE("a path that no shell expanded starts at the home folder") {
  User user;
  const Path home = user.home() / "home";
  user.set("HOME", home);
  write_file(home / "k.cuh", "#include <k.h>");
  write_file(home / "include/k.h", "__global__ void k() {}");
  write_file(user.home() / "m", "template k --file=~/k.cuh --include-dir=~/include --entry=k\nk\n");
  user.json("inspect k --file=~/k.cuh --include-dir=~/include --entry k --cubin=~/k.cubin");
  CHECK(read_file(home / "k.cubin").starts_with("\177ELF"));
  user.json("cache export '~/bundle' --manifest m");
  CHECK(std::filesystem::exists(home / "bundle/kjit-bundle"));
  CHECK(user.json("cache import '$HOME/bundle'").at("present") == 1);
  CHECK_THAT(text_of(user.json("cache export '$OUT/bundle'", 2).at("error")), mentions("cannot expand $OUT"));
}

TEST_CASE("no argument puts a control character or a line of its own in the output") {
  const std::string word = "'x\033[2J\302\233\r\nforged'";
  User user;
  user.set("KJIT_CACHE_DIR", user.home() / "cache\033[2J\nforged");
  for (const std::string& arguments :
       {word, "list " + word, "list --" + word, "can-use store_cache row_bytes=" + word, "prewarm --arch " + word,
        "prewarm --model " + word, "prewarm --manifest " + word, "prewarm -j " + word, "cache import " + word,
        "can-use k --entry k --file " + word, "can-use k --entry k --source x --param " + word, std::string("cache ls"),
        std::string("cache gc"), std::string("doctor")}) {
    const Finished finished = user.kjit(arguments);
    const std::string output = finished.out + finished.err;
    CAPTURE(arguments, output);
    CHECK_THAT(output, mentions("?[2J"));
    CHECK(output.find_first_of("\033\233\r") == std::string::npos);
    CHECK_THAT(output, !mentions("\nforged"));
  }
}

TEST_CASE("the command that a miss prints works for a source with control characters") {
  User user;
  user.set("KJIT_NO_COMPILE", "1");
  const std::string request = "can-use k --entry k --source '/* \033[2J */\r\n__global__ void k() {}'";
  const std::string reason = text_of(user.json(request, 1).at("reason"));
  CHECK(reason.find_first_of("\033\r") == std::string::npos);
  const std::string lead = "run: kjit ";
  user.json(reason.substr(reason.find(lead) + lead.size()));
  CHECK(user.kjit(request).status == 0);
}

}  // namespace kjit::testing
