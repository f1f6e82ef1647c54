#include "client_cli/common/report.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstdio>

namespace gpurun::cli {

std::string OneLine(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return line;
}

void Report(std::string_view program, std::string_view message) {
  std::fputs((std::string(program) + ": " + OneLine(message) + '\n').c_str(), stderr);
}

}  // namespace gpurun::cli
