#include "tests/conformance/support/gate.h"

#include <chrono>
#include <thread>

#include "tests/conformance/support/check.h"

namespace gpurun::conformance {

using namespace std::chrono_literals;

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 15s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

Gate::Gate(CUstream stream) { CU(cuLaunchHostFunc(stream, Hold, this)); }

Gate::~Gate() {
  open_ = true;
  EXPECT_CU(cuCtxSynchronize());
  EXPECT_TRUE(passed_) << "the host function did not run";
}

void Gate::Open() {
  std::this_thread::sleep_for(20ms);
  open_ = true;
}

void Gate::Hold(void* self) {
  auto& gate = *static_cast<Gate*>(self);
  EXPECT_TRUE(Eventually([&] { return gate.open_.load(); }))
      << "a call waited for a stream that it should not wait for";
  gate.passed_ = true;
}

}  // namespace gpurun::conformance
