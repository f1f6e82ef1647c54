#include "proto/image/decompress.h"

#include <lz4.h>
#include <zstd.h>

#include <string>

namespace gpurun::image {
namespace {

// Both return how many bytes they wrote.
Result<size_t> ExpandLz4(Bytes input, MutableBytes output) {
  if (input.size() > LZ4_MAX_INPUT_SIZE || output.size() > LZ4_MAX_INPUT_SIZE) {
    return Error{"a fatbin entry is too large for LZ4"};
  }
  const int size = LZ4_decompress_safe(
      reinterpret_cast<const char*>(input.data()), reinterpret_cast<char*>(output.data()),
      static_cast<int>(input.size()), static_cast<int>(output.size()));
  if (size < 0) return Error{"a fatbin entry's LZ4 data is corrupt"};
  return static_cast<size_t>(size);
}

Result<size_t> ExpandZstd(Bytes input, MutableBytes output) {
  const size_t size = ZSTD_decompress(output.data(), output.size(), input.data(), input.size());
  if (ZSTD_isError(size)) {
    return Error{std::string("a fatbin entry's zstd data is corrupt: ") + ZSTD_getErrorName(size)};
  }
  return size;
}

}  // namespace

Result<std::vector<std::byte>> Decompress(const FatbinEntry& entry, uint64_t max_size) {
  if (entry.expanded_size > max_size) {
    return Error{"a fatbin entry expands to " + FormatSize(entry.expanded_size) +
                 ", over the limit of " + FormatSize(max_size)};
  }
  if (entry.compression == Compression::kNone) {
    return std::vector<std::byte>(entry.payload.begin(), entry.payload.end());
  }
  if (entry.compression == Compression::kOther) {
    return Error{"a fatbin entry is compressed with neither LZ4 nor zstd"};
  }
  std::vector<std::byte> expanded(entry.expanded_size);
  const auto size = entry.compression == Compression::kLz4 ? ExpandLz4(entry.payload, expanded)
                                                           : ExpandZstd(entry.payload, expanded);
  if (!size) return size.error();
  if (*size != expanded.size()) return Error{"a fatbin entry expands to less than it claims"};
  return expanded;
}

}  // namespace gpurun::image
