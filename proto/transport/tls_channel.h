#pragma once

#include <memory>

#include "proto/transport/channel.h"
#include "proto/transport/socket.h"
#include "proto/transport/tls_session.h"

namespace gpurun::transport {

// TCP under TLS. Runs the TLS handshake, which must end by `deadline`.
Result<std::unique_ptr<Channel>> OpenTlsChannel(UniqueFd socket, TlsRole role, const LeaseKey& key,
                                                Deadline deadline);

}  // namespace gpurun::transport
