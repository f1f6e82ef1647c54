// The generic ELF structure beneath a cubin.
#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

#include "proto/base/bytes.h"
#include "proto/base/result.h"

namespace gpurun::image {

struct ElfSection {
  Elf64_Shdr header;
  std::string_view name;
  Bytes data;  // Empty if the section takes no room in the file.
};

struct ElfSymbol {
  Elf64_Sym header;
  std::string_view name;
  const ElfSection* section;  // Null if the symbol is undefined or absolute.
};

struct ElfFile {
  Elf64_Ehdr header;
  std::vector<ElfSection> sections;
};

// Checks that every table, section, segment and section name lies within `bytes`.
Result<ElfFile> ParseElf(Bytes bytes);

// The symbol table, in its own order. The result points into `elf`.
Result<std::vector<ElfSymbol>> ReadSymbols(const ElfFile& elf);

// The length of a trusted ELF: where its last table or section ends.
Result<uint64_t> MeasureElf(const std::byte* elf);

}  // namespace gpurun::image
