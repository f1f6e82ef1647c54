#include "server/store/records.h"

#include <nlohmann/json.hpp>

namespace gpurun::store {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slice, gpu_uuid, share, memory_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LeaseRecord, id, name, tenant, client, slices, granted_unix_ms,
                                   max_time_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TokenRecord, tenant, role, created_unix_ms)

namespace {

constexpr const char* kLeasePrefix = "leases/";
constexpr const char* kTokenPrefix = "tokens/";

std::string Encode(const nlohmann::json& record) {
  return record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <typename Record>
absl::StatusOr<Record> Decode(const std::string& key, const std::string& value) {
  try {
    return nlohmann::json::parse(value).get<Record>();
  } catch (const nlohmann::json::exception& error) {
    return absl::UnavailableError("the store's entry " + key + " is damaged: " + error.what());
  }
}

}  // namespace

absl::Status PutLease(Transaction& transaction, const LeaseRecord& lease) {
  return transaction.Put(kLeasePrefix + lease.id, Encode(lease));
}

absl::Status DeleteLease(Transaction& transaction, const std::string& id) {
  return transaction.Delete(kLeasePrefix + id);
}

absl::StatusOr<std::vector<LeaseRecord>> ListLeases(Transaction& transaction) {
  ASSIGN_OR_RETURN(const std::vector<Entry> entries, transaction.List(kLeasePrefix));
  std::vector<LeaseRecord> leases;
  for (const Entry& entry : entries) {
    ASSIGN_OR_RETURN(leases.emplace_back(), Decode<LeaseRecord>(entry.key, entry.value));
  }
  return leases;
}

absl::Status PutToken(Transaction& transaction, const std::string& hash, const TokenRecord& token) {
  return transaction.Put(kTokenPrefix + hash, Encode(token));
}

absl::StatusOr<std::optional<TokenRecord>> GetToken(Transaction& transaction,
                                                    const std::string& hash) {
  const std::string key = kTokenPrefix + hash;
  ASSIGN_OR_RETURN(const std::optional<std::string> value, transaction.Get(key));
  if (!value) return std::nullopt;
  return Decode<TokenRecord>(key, *value);
}

}  // namespace gpurun::store
