#pragma once

#include <memory>

#include "proto/base/unique_fd.h"
#include "proto/transport/channel.h"

namespace gpurun::transport {

// TCP without encryption, for a network that the operator trusts.
std::unique_ptr<Channel> OpenPlainChannel(UniqueFd socket);

}  // namespace gpurun::transport
