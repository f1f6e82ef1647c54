// Fatbins: containers that hold one module's code for several GPU architectures. The input may be
// untrusted. An `sm` is a compute capability as major * 10 + minor.
#pragma once

#include <cstdint>
#include <vector>

#include "proto/base/bytes.h"
#include "proto/base/result.h"

namespace gpurun::image {

// Other values occur, such as link-time IR.
enum class EntryKind : uint16_t { kPtx = 1, kElf = 2 };

enum class Compression : uint8_t { kNone, kLz4, kZstd, kOther };

// Which GPUs beside its own `sm` a target's code suits: sm_90, sm_100f, sm_90a.
enum class Portability : uint8_t { kGeneric, kFamily, kArchitecture };

// The spans point into the fatbin.
struct FatbinEntry {
  EntryKind kind;
  uint32_t sm;
  Portability portability;
  Compression compression;
  Bytes payload;           // As stored; see decompress.h.
  uint64_t expanded_size;  // Of the payload once decompressed.
  Bytes record;            // Header, payload and padding.
};

Result<std::vector<FatbinEntry>> ListEntries(Bytes fatbin);

// Whether a GPU can run the entry's machine code, or compile its PTX.
bool Suits(const FatbinEntry& entry, uint32_t sm);

// The newest and most specific entry of that kind that suits the GPU, or null.
const FatbinEntry* BestEntry(const std::vector<FatbinEntry>& entries, EntryKind kind, uint32_t sm);

// A fatbin without the entries that the GPU cannot use, as pieces to be joined: a
// new header, then records of the original. Nothing is decompressed. In doubt an entry stays.
struct TrimmedFatbin {
  std::vector<std::byte> header;
  std::vector<Bytes> records;

  std::vector<std::byte> Join() const;
};
Result<TrimmedFatbin> Trim(Bytes fatbin, uint32_t sm);

}  // namespace gpurun::image
