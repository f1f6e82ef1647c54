#include "server/worker/image_cache.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "proto/transport/crypto.h"

namespace gpurun::worker {
namespace {

namespace fs = std::filesystem;

struct Image {
  explicit Image(uint8_t fill, size_t size = 400) : bytes(size, std::byte{fill}) {
    const Bytes all = bytes;
    digest = transport::Sha256({&all, 1});
  }
  std::vector<std::byte> bytes;
  wire::Digest digest;
};

class ImageCacheTest : public testing::Test {
 protected:
  ~ImageCacheTest() override { fs::remove_all(folder_); }

  void Store(const Image& image) { cache_.Store(image.digest, image.bytes); }
  bool Holds(const Image& image) { return cache_.Find(image.digest) == image.bytes; }
  fs::path PathOf(const Image& image) const { return folder_ / "v1" / ToHex(image.digest); }
  void Age(const Image& image, int hours) {
    fs::last_write_time(PathOf(image),
                        fs::file_time_type::clock::now() - std::chrono::hours(hours));
  }

  const fs::path folder_ = fs::temp_directory_path() / ("images-" + std::to_string(getpid()));
  const ImageCache cache_{folder_, 1000};
};

TEST_F(ImageCacheTest, EvictsWhatHasGoneUnusedForLongest) {
  const Image used(1);
  const Image unused(2);
  const Image newest(3);
  Store(used);
  Store(unused);
  Age(used, 2);
  Age(unused, 1);
  EXPECT_TRUE(Holds(used));
  Store(newest);
  EXPECT_TRUE(Holds(used));
  EXPECT_FALSE(Holds(unused));
  EXPECT_TRUE(Holds(newest));
}

TEST_F(ImageCacheTest, AnImageBeyondTheCapacityDisplacesNothing) {
  Store(Image(1));
  Store(Image(2, 1001));
  EXPECT_TRUE(Holds(Image(1)));
  EXPECT_FALSE(Holds(Image(2, 1001)));
}

TEST_F(ImageCacheTest, ADamagedFileIsAMiss) {
  const Image image(1);
  Store(image);
  std::ofstream(PathOf(image), std::ios::app) << "damage";
  EXPECT_FALSE(cache_.Find(image.digest));
  EXPECT_FALSE(fs::exists(PathOf(image)));
}

}  // namespace
}  // namespace gpurun::worker
