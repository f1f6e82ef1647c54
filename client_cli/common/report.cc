#include "client_cli/common/report.h"

#include <absl/strings/ascii.h>
#include <openssl/asn1.h>

#include <algorithm>
#include <cstdio>

namespace gpurun::cli {

std::string OneLine(std::string_view text) {
  constexpr unsigned long kLastCodePoint = 0x10FFFF;
  std::string line;
  while (!text.empty()) {
    unsigned long code_point = 0;
    const int size =
        UTF8_getc(reinterpret_cast<const uint8_t*>(text.data()), text.size(), &code_point);
    if (size <= 0 || code_point > kLastCodePoint) {
      line += '?';
    } else if (absl::ascii_iscntrl(text.front())) {
      line += ' ';
    } else {
      line += text.substr(0, size);
    }
    text.remove_prefix(std::max(size, 1));
  }
  return line;
}

void Report(std::string_view program, std::string_view message) {
  std::fputs((std::string(program) + ": " + OneLine(message) + '\n').c_str(), stderr);
}

}  // namespace gpurun::cli
