#include "client_cli/run/run_dir.h"

#include <cstdlib>

#include "client_cli/common/values.h"

namespace gpurun::cli {

Result<RunDir> RunDir::Create() {
  std::filesystem::path parent = GetVariable("TMPDIR").value_or("");
  if (!FitsPreloadList(parent)) parent = "/tmp";
  std::string name = parent / "gpurun-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    return SystemError("cannot make a temporary folder in " + parent.string());
  }
  return RunDir(name);
}

void RunDir::Remove() const {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace gpurun::cli
