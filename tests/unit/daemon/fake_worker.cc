// A worker that needs no driver. It charges half of its lease's memory, answers each connection
// with one line about itself, and never exits unless gpurund goes.

#include <cstdio>
#include <cstdlib>

#include "server/link/daemon_link.h"

int main() {
  using namespace gpurun;
  const auto opened = link::DaemonLink::Open(UniqueFd(link::kLinkFd));
  if (!opened) return 1;
  link::DaemonLink& daemon = **opened;
  const bool charged = daemon.Charge(0, link::ChargeKind::kAllocation,
                                     daemon.settings().devices[0].memory_limit / 2);
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "unset";
  };
  while (const auto connection = daemon.NextConnection()) {
    dprintf(connection->socket.get(), "%d %d %s %s\n", getpid(), charged,
            variable("CUDA_VISIBLE_DEVICES"), variable(transport::kTicketVariable));
  }
}
