#include "interposer/core/diagnostics.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "proto/base/unique_fd.h"

namespace gpurun::interposer {
namespace {

// Addresses and handles in hexadecimal, counts in decimal.
std::string FormatArgument(uint64_t value) {
  if (value <= UINT32_MAX) return std::to_string(value);
  std::array<char, 20> text{};
  std::snprintf(text.data(), text.size(), "%#" PRIx64, value);
  return text.data();
}

void* MapStatsFile() {
  const char* folder = std::getenv(wire::kRunDirVariable);
  if (folder == nullptr) return nullptr;
  constexpr std::string_view kSuffix = ".stats";
  std::string path = std::string(folder) + "/XXXXXX" + kSuffix.data();
  const UniqueFd file(mkostemps(path.data(), kSuffix.size(), O_CLOEXEC));
  // Written first, so that a full disk fails here and not as a SIGBUS later.
  const wire::ProcessStats initial;
  if (!file || write(file.get(), &initial, sizeof initial) != sizeof initial) return nullptr;
  void* memory = mmap(nullptr, sizeof initial, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

}  // namespace

void Say(const std::string& message) {
  const std::string line = "gpurun: " + message + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

std::string ErrorName(CUresult status) {
  const char* name = nullptr;
  return cuGetErrorName(status, &name) == CUDA_SUCCESS ? name : "error " + std::to_string(status);
}

CUresult Refuse(const std::string& what) {
  Say(what + " is not supported");
  return CUDA_ERROR_NOT_SUPPORTED;
}

void TraceCall(const char* symbol, std::initializer_list<uint64_t> arguments, CUresult status) {
  std::string list;
  for (const uint64_t argument : arguments) {
    list += (list.empty() ? "" : ", ") + FormatArgument(argument);
  }
  Say("[" + std::to_string(gettid()) + "] " + symbol + "(" + list + ") = " + ErrorName(status));
}

wire::ProcessStats& OpenStats() {
  void* mapped = MapStatsFile();
  return mapped != nullptr ? *static_cast<wire::ProcessStats*>(mapped) : *new wire::ProcessStats;
}

}  // namespace gpurun::interposer
