#pragma once

// Reads from a cubin what the driver would: its arch, each kernel's parameters and static shared memory, and its
// variables' sizes.

#include <elf.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace fake_cuda {

struct KernelImage {
  struct Parameter {
    std::size_t offset = 0;
    std::size_t size = 0;
  };
  std::map<std::size_t, Parameter> parameters;  ///< By position.
  int shared_bytes = 0;
};

struct Cubin {
  int sm = 0;
  std::map<std::string, KernelImage> kernels;
  std::map<std::string, std::size_t> variables;
};

template <class T>
T read_as(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

/// A kernel's .nv.info section is a list of records: a format, an attribute and 16 bits, which for one format are the
/// size of a payload. `cuobjdump -elf` shows them.
inline void read_parameters(std::string_view info, KernelImage& kernel) {
  constexpr char kHasPayload = 4;
  constexpr char kParameterInfo = 0x17;
  constexpr unsigned kSizeShift = 18;
  while (info.size() >= 4) {
    const char* record = info.data();
    if (record[1] == kParameterInfo) {
      kernel.parameters[read_as<std::uint16_t>(record + 8)] = {read_as<std::uint16_t>(record + 10),
                                                               read_as<std::uint32_t>(record + 12) >> kSizeShift};
    }
    info.remove_prefix(4U + (record[0] == kHasPayload ? read_as<std::uint16_t>(record + 2) : 0U));
  }
}

inline std::optional<Cubin> read_cubin(const char* image) {
  if (std::strncmp(image, ELFMAG, SELFMAG) != 0) return std::nullopt;
  const auto header = read_as<Elf64_Ehdr>(image);
  if (header.e_machine != EM_CUDA) return std::nullopt;
  const auto section = [&](std::size_t index) {
    return read_as<Elf64_Shdr>(image + header.e_shoff + index * header.e_shentsize);
  };

  Cubin cubin;
  // Version 8 of the format moved the arch up by a byte.
  cubin.sm = static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8U : 0U) & 0xFFU);
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    constexpr std::string_view kInfo = ".nv.info.";
    constexpr std::string_view kShared = ".nv.shared.";
    const Elf64_Shdr found = section(index);
    const std::string name = image + section(header.e_shstrndx).sh_offset + found.sh_name;
    for (std::size_t at = 0; found.sh_type == SHT_SYMTAB && at < found.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_as<Elf64_Sym>(image + found.sh_offset + at);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF) continue;
      cubin.variables[image + section(found.sh_link).sh_offset + symbol.st_name] = symbol.st_size;
    }
    if (name.starts_with(kInfo)) {
      read_parameters({image + found.sh_offset, found.sh_size}, cubin.kernels[name.substr(kInfo.size())]);
    } else if (name.starts_with(kShared)) {
      // From sm_90 the section also holds the kilobyte that the system reserves, which no limit counts.
      const int reserved = cubin.sm >= 90 && found.sh_size >= 1024 ? 1024 : 0;
      cubin.kernels[name.substr(kShared.size())].shared_bytes = static_cast<int>(found.sh_size) - reserved;
    }
  }
  return cubin;
}

}  // namespace fake_cuda
