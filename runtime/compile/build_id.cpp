#include "compile/build_id.hpp"

#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

namespace kjit {
namespace {

constexpr std::uint64_t kMaxNoteBytes = 65536;

/// Zero-filled where the bytes run out.
template <class Record>
Record record_from(std::string_view bytes) {
  Record record{};
  std::memcpy(&record, bytes.data(), std::min(bytes.size(), sizeof(record)));
  return record;
}

std::string find_in_notes(std::string_view notes) {
  constexpr std::string_view kOwner{ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)};
  const auto take = [&](std::size_t size) {
    const std::string_view taken = notes.substr(0, size);
    notes.remove_prefix(std::min(notes.size(), (size + 3) / 4 * 4));
    return taken;
  };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto header = record_from<Elf64_Nhdr>(take(sizeof(Elf64_Nhdr)));
    const std::string_view owner = take(header.n_namesz);
    const std::string_view value = take(header.n_descsz);
    if (header.n_type == NT_GNU_BUILD_ID && owner == kOwner) return std::string(value);
  }
  return {};
}

}  // namespace

std::string read_build_id(const InputFile& file) {
  const auto header = record_from<Elf64_Ehdr>(file.read(0, sizeof(Elf64_Ehdr)));
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return {};
  const std::string segments = file.read(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  for (std::size_t offset = 0; offset < segments.size(); offset += sizeof(Elf64_Phdr)) {
    const auto segment = record_from<Elf64_Phdr>(std::string_view(segments).substr(offset));
    if (segment.p_type != PT_NOTE) continue;
    std::string id = find_in_notes(file.read(segment.p_offset, std::min(segment.p_filesz, kMaxNoteBytes)));
    if (!id.empty()) return id;
  }
  return {};
}

std::string loaded_build_id(const void* address) {
  struct Search {
    std::uintptr_t address = 0;
    std::string id;
  };
  const auto visit = [](dl_phdr_info* image, std::size_t, void* context) {
    Search& search = *static_cast<Search*>(context);
    const std::span segments(image->dlpi_phdr, image->dlpi_phnum);
    const auto holds_it = [&](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && search.address - (image->dlpi_addr + segment.p_vaddr) < segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_it)) return 0;
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type != PT_NOTE || !search.id.empty()) continue;
      search.id = find_in_notes({reinterpret_cast<const char*>(image->dlpi_addr + segment.p_vaddr), segment.p_memsz});
    }
    return 1;
  };
  Search found{reinterpret_cast<std::uintptr_t>(address), {}};
  dl_iterate_phdr(visit, &found);
  return found.id;
}

}  // namespace kjit
