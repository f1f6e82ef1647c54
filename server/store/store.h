// Durable state, as ordered keys and values. records.h says what lies under which key.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/support/status.h"

namespace gpurun::store {

struct Entry {
  bool operator==(const Entry&) const = default;

  std::string key;
  std::string value;
};

// Reads see the transaction's own writes.
class Transaction {
 public:
  virtual ~Transaction() = default;

  virtual absl::StatusOr<std::optional<std::string>> Get(const std::string& key) = 0;

  // The entries whose keys start with `prefix`, in the order of their keys. Keys are ASCII.
  virtual absl::StatusOr<std::vector<Entry>> List(const std::string& prefix) = 0;

  virtual absl::Status Put(const std::string& key, const std::string& value) = 0;

  // The key need not exist.
  virtual absl::Status Delete(const std::string& key) = 0;
};

// Thread-safe. A failure of the store itself is Unavailable.
class Store {
 public:
  virtual ~Store() = default;

  // Runs `body` as if no other transaction ran. If it succeeds, all its writes are durable on
  // return; if not, none is made. A store may run `body` again after a conflict.
  virtual absl::Status Transact(const std::function<absl::Status(Transaction&)>& body) = 0;
};

}  // namespace gpurun::store
