// gpurun: runs a command on a share of a GPU.
#include <cstdio>

#include "client_cli/common/report.h"
#include "client_cli/process/helper.h"
#include "client_cli/run/options.h"
#include "client_cli/run/run.h"

int main(int argc, char** argv) {
  using namespace gpurun::cli;

  PrepareForHelpers({argv, argv + argc});
  const gpurun::Result<RunOptions> options = ParseRunOptions({argv + 1, argv + argc});
  if (!options) {
    Report("gpurun", options.error().message);
    return kExitFailure;
  }
  switch (options->action) {
    case RunOptions::Action::kShowHelp:
      std::fputs(RunHelp().c_str(), stdout);
      return 0;
    case RunOptions::Action::kShowVersion:
      std::puts("gpurun " GPURUN_VERSION);
      return 0;
    case RunOptions::Action::kRun:
      break;
  }
  return Run(*options);
}
