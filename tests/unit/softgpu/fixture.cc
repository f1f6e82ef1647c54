#include "tests/unit/softgpu/fixture.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "proto/base/unique_fd.h"

namespace gpurun::softgpu {
namespace {

constexpr unsigned kChildSeconds = 60;

}  // namespace

DriverTest::DriverTest() {
  std::string name = testing::TempDir() + "softgpu-XXXXXX";
  EXPECT_NE(mkdtemp(name.data()), nullptr);
  folder_ = name;
}

DriverTest::~DriverTest() { std::filesystem::remove_all(folder_); }

pid_t DriverTest::Start(const std::string& settings, const Body& body) const {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(kChildSeconds);
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_MODULE_LOADING", "SOFTGPU_RECORD"})
    unsetenv(name);
  setenv("SOFTGPU", settings.c_str(), 1);
  setenv("SOFTGPU_STATE", (folder_ / "state").c_str(), 1);
  body();
  std::fflush(nullptr);
  _exit(HasFailure() ? 1 : 0);
}

void DriverTest::InChild(const std::string& settings, const Body& body) const {
  EXPECT_EQ(WaitForExit(Start(settings, body)), 0);
}

void DriverTest::InContext(const std::string& settings, const Body& body) const {
  InChild(settings, [&] {
    UsePrimaryContext();
    body();
  });
}

pid_t DriverTest::StartHolding(const std::string& settings, size_t bytes) const {
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  const UniqueFd ready(ends[0]);
  UniqueFd preparing(ends[1]);
  const pid_t child = Start(settings, [&] {
    UsePrimaryContext();
    Allocate(bytes);
    preparing.Reset();
    pause();
  });
  preparing.Reset();
  char byte = 0;
  EXPECT_EQ(read(ready.get(), &byte, 1), 0);
  return child;
}

int WaitForExit(pid_t child) {
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void Kill(pid_t child) {
  ASSERT_GT(child, 0);
  kill(child, SIGKILL);
  EXPECT_EQ(WaitForExit(child), 128 + SIGKILL);
}

void UsePrimaryContext() {
  CUcontext context = nullptr;
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
  EXPECT_OK(cuCtxSetCurrent(context));
}

CUdeviceptr Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, bytes));
  return address;
}

unsigned* AllocatePinned(size_t bytes) {
  void* pointer = nullptr;
  EXPECT_OK(cuMemAllocHost(&pointer, bytes));
  return static_cast<unsigned*>(pointer);
}

size_t FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(cuMemGetInfo(&free, &total));
  return free;
}

unsigned Read(CUdeviceptr word) {
  unsigned value = 0;
  EXPECT_OK(cuMemcpyDtoH(&value, word, sizeof(value)));
  return value;
}

CUstream NewStream(unsigned flags) {
  CUstream stream = nullptr;
  EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

CUfunction LoadStore(const char* image) {
  CUmodule module = nullptr;
  CUfunction store = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, image));
  EXPECT_OK(cuModuleGetFunction(&store, module, "Store"));
  return store;
}

CUresult LaunchStore(CUfunction store, CUdeviceptr word, unsigned value, CUstream stream,
                     unsigned blocks) {
  void* parameters[] = {&word, &value};
  return cuLaunchKernel(store, blocks, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr);
}

void HoldUntil(CUstream stream, std::atomic<bool>& open) {
  const auto hold = [](void* flag) {
    while (!*static_cast<std::atomic<bool>*>(flag))
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  EXPECT_OK(cuLaunchHostFunc(stream, hold, &open));
}

}  // namespace gpurun::softgpu
