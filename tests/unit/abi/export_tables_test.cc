#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "proto/abi/export_tables/context_storage.h"

namespace gpurun::abi {
namespace {

constexpr char kRuntime[] = "6bd5fb6c5bf4e74a8987d93912fd9df9";
constexpr char kContextStorage[] = "c693336e1121df11a8c368f355d89593";
constexpr char kContextQueries[] = "21318c60971432488ca641ff7324c8f2";
constexpr char kModuleQueries[] = "6e163fbeb958444d835ce182aff1991e";

// Null if the table is refused.
const uintptr_t* Table(const std::string& hex) {
  CUuuid uuid;
  for (size_t i = 0; i < sizeof(uuid); ++i) {
    uuid.bytes[i] = static_cast<char>(std::stoi(hex.substr(2 * i, 2), nullptr, 16));
  }
  const void* table = nullptr;
  return cuGetExportTable(&table, &uuid) == CUDA_SUCCESS ? static_cast<const uintptr_t*>(table)
                                                         : nullptr;
}

template <typename... Arguments>
int Call(const char* table, size_t slot, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(Table(table)[slot])(arguments...);
}

template <typename Pointer = void*>
Pointer Handle(intptr_t number) {
  return reinterpret_cast<Pointer>(number);
}

TEST(ExportTables, UnknownTablesAndSlotsAreRefused) {
  EXPECT_EQ(Table("da9151d33ae6cc41a5c04f26d533e328"), nullptr);
  EXPECT_EQ(Table(kRuntime)[0], 104U);
  testing::internal::CaptureStderr();
  EXPECT_EQ(Call(kRuntime, 6), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "small: slot 6 of export table " + std::string(kRuntime) + " is not supported\n");
}

TEST(ExportTables, SlotsReachTheLibrarysHooks) {
  CUcontext context = nullptr;
  uint64_t id = 0;
  EXPECT_EQ(Call(kRuntime, 2, &context, 1), CUDA_SUCCESS);
  EXPECT_EQ(Call(kContextQueries, 4, context, &id), CUDA_SUCCESS);
  EXPECT_EQ(id, 0x102U);

  void* visited = nullptr;
  const auto visit = +[](void* user, void* function) { *static_cast<void**>(user) = function; };
  EXPECT_EQ(Call(kModuleQueries, 7, context, Handle(5), visit, &visited), 1);
  EXPECT_EQ(visited, Handle(5));
}

class ContextStorageTest : public testing::Test {
 protected:
  void SetUp() override { cuCtxSetCurrent(first_); }
  void TearDown() override {
    cuCtxDestroy_v2(first_);
    cuCtxDestroy_v2(second_);
  }

  static void Put(CUcontext context, void* key, void* value,
                  StorageDestructor destructor = nullptr) {
    EXPECT_EQ(Call(kContextStorage, 0, context, key, value, destructor), CUDA_SUCCESS);
  }

  // Null if there is none.
  static void* Get(CUcontext context, void* key) {
    void* value = nullptr;
    return Call(kContextStorage, 2, &value, context, key) == CUDA_SUCCESS ? value : nullptr;
  }

  // These two share a list inside the storage.
  const CUcontext first_ = Handle<CUcontext>(251);
  const CUcontext second_ = Handle<CUcontext>(502);
};

TEST_F(ContextStorageTest, KeepsAValueForEachContextAndKey) {
  Put(nullptr, Handle(1), Handle(10));
  Put(second_, Handle(1), Handle(20));
  Put(second_, Handle(1), Handle(21));
  EXPECT_EQ(Get(first_, Handle(1)), Handle(10));
  EXPECT_EQ(Get(Handle<CUcontext>(-1), Handle(1)), Handle(10));
  EXPECT_EQ(Get(second_, Handle(1)), Handle(21));
  EXPECT_EQ(Get(first_, Handle(2)), nullptr);
}

TEST_F(ContextStorageTest, NeedsAContext) {
  void* value = nullptr;
  cuCtxSetCurrent(nullptr);
  EXPECT_EQ(Call(kContextStorage, 2, &value, CUcontext{}, Handle(1)), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(ContextStorageTest, DestroyingRunsTheDestructorsOfWhatIsLeftOnce) {
  const StorageDestructor count = [](CUcontext, void*, void* value) {
    ++*static_cast<int*>(value);
  };
  int kept = 0;
  int removed = 0;
  int foreign = 0;
  Put(first_, Handle(1), &kept, count);
  Put(first_, Handle(2), &removed, count);
  Put(second_, Handle(1), &foreign, count);
  EXPECT_EQ(Call(kContextStorage, 1, first_, Handle(2)), CUDA_SUCCESS);
  cuCtxDestroy_v2(first_);
  cuCtxDestroy_v2(first_);
  EXPECT_EQ(std::tie(kept, removed, foreign), std::tuple(1, 0, 0));
  EXPECT_EQ(Get(first_, Handle(1)), nullptr);
  cuCtxDestroy_v2(second_);
  EXPECT_EQ(foreign, 1);
}

TEST_F(ContextStorageTest, ThreadsLoseNothingOfEachOthers) {
  constexpr int kThreads = 4;
  constexpr int kKeys = 800;
  std::vector<std::jthread> threads(kThreads);
  for (int start = 0; start < kThreads; ++start) {
    threads[start] = std::jthread([this, start] {
      for (int key = start; key < kKeys; key += kThreads) Put(first_, Handle(key), Handle(key + 1));
    });
  }
  threads.clear();
  for (int key = 0; key < kKeys; ++key) ASSERT_EQ(Get(first_, Handle(key)), Handle(key + 1));
}

}  // namespace
}  // namespace gpurun::abi
