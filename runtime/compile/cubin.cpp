#include "compile/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "base/format.hpp"

namespace kjit {
namespace {

class Cubin {
 public:
  explicit Cubin(std::string_view bytes) : bytes_(bytes), header_(record_at<Elf64_Ehdr>(0)) {}

  bool is_relocatable() const { return header_.e_type == ET_REL; }

  /// False too for a later version of the format, which may keep the arch elsewhere.
  bool is_for_another(Target target) const {
    const auto differs = [&](unsigned shift) {
      return static_cast<int>(header_.e_flags >> shift & 0xFFU) != target.sm;
    };
    const int version = header_.e_ident[EI_ABIVERSION];
    return (version == 7 && differs(0)) || (version == 8 && differs(8));
  }

  std::set<std::string_view> defined_functions() const {
    std::set<std::string_view> functions;
    for (std::size_t index = 0; index < header_.e_shnum; ++index) {
      const Elf64_Shdr table = section(index);
      if (table.sh_type != SHT_SYMTAB) continue;
      const std::uint64_t names = section(table.sh_link).sh_offset;
      for (std::size_t offset = 0; offset < std::min(table.sh_size, bytes_.size()); offset += sizeof(Elf64_Sym)) {
        const auto symbol = record_at<Elf64_Sym>(table.sh_offset + offset);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
        const std::string_view name = from(names + symbol.st_name);
        functions.insert(name.substr(0, name.find('\0')));
      }
    }
    return functions;
  }

 private:
  std::string_view from(std::uint64_t offset) const { return bytes_.substr(std::min(offset, bytes_.size())); }

  /// Zero-filled where the bytes run out.
  template <class Record>
  Record record_at(std::uint64_t offset) const {
    Record record{};
    std::memcpy(&record, from(offset).data(), std::min(from(offset).size(), sizeof(record)));
    return record;
  }

  Elf64_Shdr section(std::size_t index) const {
    return record_at<Elf64_Shdr>(header_.e_shoff + index * sizeof(Elf64_Shdr));
  }

  std::string_view bytes_;
  Elf64_Ehdr header_;
};

}  // namespace

void check_loadable(const Binary& binary, std::span<const std::string> entries, Target target) {
  const Cubin cubin(binary.cubin);
  if (cubin.is_relocatable()) {
    fail(ErrorKind::kCompile,
         "the options ask for relocatable code, and kjit links nothing; leave out -rdc=true, -dc or ptxas's -c, and "
         "include the definition of each device function");
  }
  if (cubin.is_for_another(target)) {
    fail(ErrorKind::kCompile, "an option made ptxas build for another arch than {}; leave it out", target.name());
  }
  const std::set<std::string_view> functions = cubin.defined_functions();
  for (std::size_t index = 0; index < std::min(entries.size(), binary.entries.size()); ++index) {
    if (functions.contains(binary.entries[index].symbol)) continue;
    fail(ErrorKind::kCompile,
         "the cubin has no code for {}: it is declared but not defined, or an option such as -fdevice-syntax-only or "
         "ptxas's --entry left it out",
         entries[index]);
  }
}

}  // namespace kjit
