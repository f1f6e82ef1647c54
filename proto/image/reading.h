// Bounds-checked reads, shared by this folder's parsers.
#pragma once

#include <cstring>
#include <optional>

#include "proto/base/bytes.h"

namespace gpurun::image {

inline std::optional<Bytes> Slice(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return std::nullopt;
  return bytes.subspan(offset, size);
}

// For memory that is known to be there. Images need not be aligned.
template <typename T>
T ReadUnchecked(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <typename T>
std::optional<T> Read(Bytes bytes, uint64_t offset = 0) {
  if (!Slice(bytes, offset, sizeof(T))) return std::nullopt;
  return ReadUnchecked<T>(bytes.data() + offset);
}

}  // namespace gpurun::image
