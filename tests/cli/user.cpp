#include "cli/user.hpp"

namespace kjit::testing {

Finished User::kjit(const std::string& arguments) const {
  return run({.argv = {"sh", "-c", "exec \"$0\" " + arguments, build_directory() / "bin/kjit"},
              .environment = sandbox_.environment(variables_),
              .directory = home()});
}

Json User::json(const std::string& arguments, int status) const {
  const Finished finished = kjit(arguments + " --json");
  INFO("kjit " << arguments << "\n" << finished.out << finished.err);
  REQUIRE(finished.status == status);
  return Json::parse(finished.out);
}

std::vector<Path> User::entries() const {
  std::vector<Path> files = files_under(cache());
  std::erase_if(files, [](const Path& file) { return read_file(file).find("\177ELF") == std::string::npos; });
  return files;
}

Json element_with(const Json& array, const std::string& key, const std::string& value) {
  for (const Json& element : array) {
    if (element.at(key) == value) return element;
  }
  FAIL("nothing has " << key << " = " << value << " in " << array.dump());
  return {};
}

}  // namespace kjit::testing
