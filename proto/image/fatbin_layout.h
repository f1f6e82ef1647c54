// How fatbins lie in memory. NVIDIA documents only the wrapper; the rest follows the ZLUDA project
// and nvcc's output.
#pragma once

#include <cstdint>

namespace gpurun::image {

struct FatbinWrapper {
  static constexpr uint32_t kMagic = 0x466243B1;
  static constexpr uint32_t kPlainVersion = 1;
  static constexpr uint32_t kLinkedVersion = 2;

  uint32_t magic;
  uint32_t version;
  const void* fatbin;
  const void* const* prelinked;  // Ends with a null. Only in kLinkedVersion.
};

struct FatbinHeader {
  static constexpr uint32_t kMagic = 0xBA55ED50;

  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t body_size;
};

struct FatbinEntryHeader {
  static constexpr uint64_t kZlib = 0x1000;
  static constexpr uint64_t kLz4 = 0x2000;
  static constexpr uint64_t kLz4Variant = 0x4000;
  static constexpr uint64_t kZstd = 0x8000;
  static constexpr uint64_t kArchitectureSpecific = 0x100000;
  static constexpr uint64_t kFamilySpecific = 0x200000;

  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t options_offset;  // Of a FatbinText, or 0. Offsets count from the start of this header.
  uint32_t code_version;
  uint32_t sm;
  uint32_t name_offset;
  uint32_t name_size;
  uint64_t flags;
  uint64_t reserved;
  uint64_t expanded_size;
};
static_assert(sizeof(FatbinEntryHeader) == 64);

struct FatbinText {
  uint32_t offset;
  uint32_t size;
};

}  // namespace gpurun::image
