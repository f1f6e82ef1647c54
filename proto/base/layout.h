// Where the parts of an installation lie. The build tree and the bundle have the same layout.
#pragma once

#include <filesystem>

namespace gpurun {

// The folder that holds bin/, lib/ and libexec/, found from the running program's own path.
std::filesystem::path InstallRoot();

inline std::filesystem::path BinDir() { return InstallRoot() / "bin"; }
inline std::filesystem::path LibDir() { return InstallRoot() / "lib/gpurun"; }
inline std::filesystem::path LibexecDir() { return InstallRoot() / "libexec/gpurun"; }

}  // namespace gpurun
