// A driver whose cuInit fails with the code in $CUINIT_RESULT.

#include <cstdlib>
#include <string>

extern "C" [[gnu::visibility("default")]] int cuInit(unsigned /*flags*/) {
  const char* result = std::getenv("CUINIT_RESULT");
  return result != nullptr ? std::stoi(result) : 999;
}
