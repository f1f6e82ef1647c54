// Who may call the control API.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "server/store/records.h"

namespace gpurun::daemon {

// The store holds only the hashes of tokens. Thread-safe.
class Authenticator {
 public:
  explicit Authenticator(store::Store& store) : store_(store) {}

  absl::StatusOr<std::string> CreateAdminToken();

  // Unauthenticated if the token is unknown.
  absl::StatusOr<store::TokenRecord> Authenticate(std::string_view token);

 private:
  store::Store& store_;
  std::mutex mutex_;
  // By hash. Heartbeats of running jobs must not wait for the store.
  std::map<std::string, store::TokenRecord> known_;
};

// `range` is what the client sent as control::kProtocolHeader. FailedPrecondition, saying which
// side to upgrade, unless the two have a version in common.
absl::Status CheckProtocol(std::string_view range);

}  // namespace gpurun::daemon
