#pragma once

#include <filesystem>
#include <utility>

#include "proto/base/result.h"

namespace gpurun::cli {

// A private temporary folder that lasts for one run. LD_PRELOAD can name the files in it.
class RunDir {
 public:
  static Result<RunDir> Create();

  RunDir(RunDir&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~RunDir() { Remove(); }

  const std::filesystem::path& path() const { return path_; }
  void Remove() const;

 private:
  explicit RunDir(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

// The dynamic loader splits LD_PRELOAD at spaces and colons, expands '$', and has no quoting.
inline bool FitsPreloadList(const std::filesystem::path& path) {
  return path.is_absolute() && path.native().find_first_of(" :$") == std::string::npos;
}

}  // namespace gpurun::cli
