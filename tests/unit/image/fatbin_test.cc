#include "proto/image/fatbin.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "proto/image/cubin.h"
#include "proto/image/decompress.h"
#include "proto/image/fatbin_layout.h"
#include "tests/unit/image/samples.h"

namespace gpurun::image {
namespace {

// As nvcc's options spell it.
std::string TargetOf(const FatbinEntry& entry) {
  const char* suffix[] = {"", "f", "a"};
  return (entry.kind == EntryKind::kElf ? "sm_" : "compute_") + std::to_string(entry.sm) +
         suffix[static_cast<int>(entry.portability)];
}

std::string Targets(Bytes fatbin) {
  const auto entries = ListEntries(fatbin);
  std::string targets;
  for (const FatbinEntry& entry : *entries)
    targets += (targets.empty() ? "" : " ") + TargetOf(entry);
  return targets;
}

std::string KeptFor(uint32_t sm) { return Targets(Trim(Fatbin(), sm)->Join()); }

TEST(Fatbin, ListsItsEntries) {
  EXPECT_EQ(Targets(Fatbin()), "sm_80 compute_80 sm_86 sm_90a compute_90a sm_100f compute_100f");
}

TEST(Fatbin, TrimKeepsWhatTheGpuCanRunOrCompile) {
  EXPECT_EQ(KeptFor(80), "sm_80 compute_80");
  EXPECT_EQ(KeptFor(89), "sm_80 compute_80 sm_86");
  EXPECT_EQ(KeptFor(90), "compute_80 sm_90a compute_90a");
  EXPECT_EQ(KeptFor(103), "compute_80 sm_100f compute_100f");
  EXPECT_EQ(KeptFor(120), "compute_80");
}

TEST(Fatbin, TrimLeavesOneUnsuitableEntryRatherThanNone) {
  const std::vector<std::byte> trimmed = Trim(Fatbin(), 75)->Join();
  const auto entries = ListEntries(trimmed);
  ASSERT_EQ(entries->size(), 1U);
  EXPECT_FALSE(Suits(entries->front(), 75));
}

TEST(Fatbin, TrimChangesNothingIfAnEntryIsOfAnUnknownKind) {
  std::vector<std::byte> fatbin = CopyOf(Fatbin());
  fatbin[sizeof(FatbinHeader) + offsetof(FatbinEntryHeader, kind)] = std::byte{8};
  EXPECT_TRUE(Trim(fatbin, 90)->Join() == fatbin);
}

TEST(Fatbin, TheBestEntryIsTheNewestAndMostSpecific) {
  const auto entries = ListEntries(Fatbin());
  EXPECT_EQ(TargetOf(*BestEntry(*entries, EntryKind::kElf, 89)), "sm_86");
  EXPECT_EQ(TargetOf(*BestEntry(*entries, EntryKind::kPtx, 90)), "compute_90a");
  EXPECT_EQ(TargetOf(*BestEntry(*entries, EntryKind::kPtx, 130)), "compute_80");
  EXPECT_EQ(BestEntry(*entries, EntryKind::kElf, 130), nullptr);
}

TEST(Decompress, BothCodecsGiveTheCubinAndThePtx) {
  for (auto [fatbin, codec] :
       {std::pair{Lz4Fatbin(), Compression::kLz4}, {ZstdFatbin(), Compression::kZstd}}) {
    const auto entries = ListEntries(fatbin);
    const FatbinEntry& elf = *BestEntry(*entries, EntryKind::kElf, 80);
    EXPECT_EQ(elf.compression, codec);
    EXPECT_EQ(ParseCubin(*Decompress(elf))->kernels.size(), 2U);
    const auto ptx = Decompress(*BestEntry(*entries, EntryKind::kPtx, 80));
    const std::string_view text(reinterpret_cast<const char*>(ptx->data()), ptx->size());
    EXPECT_NE(text.find(".entry Small"), std::string_view::npos);
  }
}

TEST(Decompress, WrongAndExcessiveSizesAreRefused) {
  for (Bytes fatbin : {Lz4Fatbin(), ZstdFatbin()}) {
    FatbinEntry entry = ListEntries(fatbin)->front();
    EXPECT_FALSE(Decompress(entry, entry.expanded_size - 1));
    entry.expanded_size += 1;
    EXPECT_FALSE(Decompress(entry));
    entry.expanded_size -= 2;
    EXPECT_FALSE(Decompress(entry));
  }
}

}  // namespace
}  // namespace gpurun::image
