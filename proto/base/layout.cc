#include "proto/base/layout.h"

namespace gpurun {

std::filesystem::path InstallRoot() {
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const bool in_libexec = folder.parent_path().filename() == "libexec";
  return in_libexec ? folder.parent_path().parent_path() : folder.parent_path();
}

}  // namespace gpurun
