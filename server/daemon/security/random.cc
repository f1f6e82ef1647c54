#include "server/daemon/security/random.h"

#include <vector>

#include "proto/transport/crypto.h"

namespace gpurun::daemon {

absl::Status FillRandom(MutableBytes buffer) {
  const Result<> filled = transport::FillRandom(buffer);
  return filled ? absl::OkStatus() : absl::UnavailableError(filled.error().message);
}

absl::StatusOr<std::string> RandomHex(size_t bytes) {
  std::vector<std::byte> value(bytes);
  RETURN_IF_ERROR(FillRandom(value));
  return ToHex(value);
}

}  // namespace gpurun::daemon
