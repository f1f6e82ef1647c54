#include "server/daemon/security/authenticator.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <openssl/sha.h>

#include <array>

#include "proto/control/protocol.h"
#include "server/daemon/security/random.h"

namespace gpurun::daemon {
namespace {

// A token is 256 random bits, so its hash needs neither salt nor stretching.
std::string Hash(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return ToHex(BytesOf(digest));
}

std::string DescribeVersions(unsigned oldest, unsigned newest) {
  return oldest == newest ? absl::StrCat("version ", newest)
                          : absl::StrCat("versions ", oldest, " to ", newest);
}

}  // namespace

absl::StatusOr<std::string> Authenticator::CreateAdminToken() {
  ASSIGN_OR_RETURN(const std::string secret, RandomHex(32));
  const std::string token = "gpurun_" + secret;
  const store::TokenRecord record{
      .tenant = "admin", .role = "admin", .created_unix_ms = absl::ToUnixMillis(absl::Now())};
  RETURN_IF_ERROR(store_.Transact([&](store::Transaction& transaction) {
    return store::PutToken(transaction, Hash(token), record);
  }));
  return token;
}

absl::StatusOr<store::TokenRecord> Authenticator::Authenticate(std::string_view token) {
  if (token.empty()) return absl::UnauthenticatedError("the request carries no token");
  const std::string hash = Hash(token);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = known_.find(hash); found != known_.end()) return found->second;
  }
  std::optional<store::TokenRecord> record;
  RETURN_IF_ERROR(store_.Transact([&](store::Transaction& transaction) -> absl::Status {
    ASSIGN_OR_RETURN(record, store::GetToken(transaction, hash));
    return absl::OkStatus();
  }));
  if (!record) return absl::UnauthenticatedError("the server does not accept this token");
  const std::lock_guard lock(mutex_);
  return known_[hash] = *record;
}

absl::Status CheckProtocol(std::string_view range) {
  const std::pair<std::string, std::string> bounds =
      absl::StrSplit(std::string(range), absl::MaxSplits('-', 1));
  unsigned oldest = 0;
  unsigned newest = 0;
  if (!absl::SimpleAtoi(bounds.first, &oldest) || !absl::SimpleAtoi(bounds.second, &newest) ||
      oldest > newest) {
    return absl::FailedPreconditionError(
        absl::StrCat("the request names no protocol version; send the metadata '",
                     control::kProtocolHeader, ": ", control::ProtocolRange(), "'"));
  }
  if (oldest <= control::kProtocolVersion && newest >= control::kOldestProtocolVersion) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("version mismatch: the client speaks control protocol ",
                   DescribeVersions(oldest, newest), " and gpurund " GPURUN_VERSION " speaks ",
                   DescribeVersions(control::kOldestProtocolVersion, control::kProtocolVersion),
                   "; upgrade the ", oldest > control::kProtocolVersion ? "server" : "client"));
}

}  // namespace gpurun::daemon
