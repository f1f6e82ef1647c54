// Code images on disk, named by their hash, so that a tenant uploads each only once.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "proto/base/bytes.h"
#include "proto/wire/types.h"

namespace gpurun::worker {

// Many workers may use one folder at once. The cache is an optimisation: when the disk fails it,
// an image is simply not found.
class ImageCache {
 public:
  ImageCache(const std::filesystem::path& folder, uint64_t capacity_bytes);

  // A file that does not match its name is removed.
  std::optional<std::vector<std::byte>> Find(const wire::Digest& digest) const;

  // Makes room by removing the images that have gone unused for longest.
  void Store(const wire::Digest& digest, Bytes image) const;

 private:
  void ShrinkTo(uint64_t bytes) const;

  std::filesystem::path folder_;
  uint64_t capacity_bytes_;
};

}  // namespace gpurun::worker
