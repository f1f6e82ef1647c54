#include "server/softgpu/ptx/execute.h"

#include <algorithm>
#include <cfenv>
#include <new>

#include "server/softgpu/ptx/machine/grid.h"

namespace gpurun::ptx {
namespace {

constexpr uint32_t kMaxBlockThreads = 1024;
constexpr uint32_t kMaxDynamicSharedBytes = 1 << 24;

// The calling thread may have been told to flush denormals or to round another way.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

std::optional<std::string> FindLaunchProblem(const Kernel& kernel, const Launch& launch) {
  const Dim3& block = launch.block;
  if (launch.grid.volume() == 0 || block.volume() == 0) return "an empty grid or block";
  if (std::max({block.x, block.y, block.z}) > kMaxBlockThreads ||
      block.volume() > kMaxBlockThreads) {
    return "more than " + std::to_string(kMaxBlockThreads) + " threads in a block";
  }
  if (launch.dynamic_shared_bytes > kMaxDynamicSharedBytes) return "too much shared memory";
  if (launch.parameters.size() < kernel.parameter_bytes) {
    return std::to_string(launch.parameters.size()) + " of its " +
           std::to_string(kernel.parameter_bytes) + " parameter bytes";
  }
  return std::nullopt;
}

}  // namespace

std::optional<Fault> Execute(const Kernel& kernel, const Launch& launch, AddressSpace& memory) {
  if (const std::optional<std::string> problem = FindLaunchProblem(kernel, launch)) {
    return Fault{Fault::Kind::kInvalidLaunch,
                 "kernel " + kernel.name + " was launched with " + *problem};
  }
  const DefaultFloatEnvironment environment;
  try {
    Grid(kernel, launch, memory).Run();
    return std::nullopt;
  } catch (const Faulted& faulted) {
    return faulted.fault;
  } catch (const std::bad_alloc&) {
    return Fault{Fault::Kind::kInvalidLaunch, "the host has no memory for kernel " + kernel.name};
  }
}

}  // namespace gpurun::ptx
