// Grants leases, first come first served, and ends them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/daemon/leases/lease.h"
#include "server/store/store.h"

namespace gpurun::daemon {

// The store decides whether a share is taken. Keeping a lease alive needs only memory.
// Thread-safe.
class LeaseManager {
 public:
  // The time since some fixed moment. It never goes back.
  using Clock = std::function<absl::Duration()>;
  static absl::Duration SteadyClock();

  // A request on its way through the queue.
  struct Application;

  struct Progress {
    uint32_t position = 0;  // From 1 while the request waits.
    std::optional<Grant> grant;
  };

  struct Listing {
    LeaseRecord lease;
    bool ending = false;
  };

  // How often Tick is to be called.
  static constexpr absl::Duration kTickInterval = absl::Milliseconds(100);

  LeaseManager(std::vector<probe::Gpu> gpus, store::Store& store, LeaseHost& host,
               absl::Duration heartbeat_timeout, Clock clock = SteadyClock);

  // Frees the shares of an earlier run, whose workers ended with it.
  absl::Status ForgetStoredLeases();

  // Grants the request or queues it. Fails if it can never be met.
  absl::StatusOr<std::shared_ptr<Application>> Apply(LeaseRequest request);

  // Waits up to `patience` for something other than `known_position`. Fails if the request has.
  absl::StatusOr<Progress> Await(const Application& application, uint32_t known_position,
                                 absl::Duration patience);

  // For a requester who has gone: leaves the queue, or releases what was granted.
  void Withdraw(const Application& application);

  // Returns nothing while the lease lives.
  absl::StatusOr<std::optional<LeaseEnd>> Heartbeat(const std::string& id);

  // Waits up to `patience` for the share to come free.
  absl::Status Release(const std::string& id, absl::Duration patience);

  // Refuses requests from now on and ends every lease; waits as Release does.
  void Stop(absl::Duration patience);

  // Acts on the passing of time and on workers that have exited.
  void Tick();

  // The leases that hold a share, oldest first.
  std::vector<Listing> List();

  absl::Duration heartbeat_timeout() const { return heartbeat_timeout_; }

 private:
  // Times are readings of the clock.
  struct Holding {
    LeaseRecord record;
    absl::Duration granted_at;
    absl::Duration heard_at;
    std::optional<LeaseEnd> end;
    absl::Duration kill_at;  // Once it has ended.
  };

  // These need `mutex_` held.
  absl::StatusOr<std::optional<Grant>> TryGrant(const LeaseRequest& request);
  void End(Holding& holding, LeaseEnd::Reason reason, std::string message);
  void Expire(absl::Duration now);
  bool FreeEndedLeases();
  void ServeQueue();
  void Settle();
  void SettleUntil(std::unique_lock<std::mutex>& lock, absl::Duration patience,
                   const std::function<bool()>& done);
  absl::StatusOr<std::optional<LeaseEnd>> PastEnd(const std::string& id) const;

  const std::vector<probe::Gpu> gpus_;
  store::Store& store_;
  LeaseHost& host_;
  const absl::Duration heartbeat_timeout_;
  const Clock clock_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Holding> holdings_;
  std::list<std::shared_ptr<Application>> queue_;
  std::deque<std::pair<std::string, LeaseEnd>> past_ends_;  // The latest, for late heartbeats.
  absl::Duration last_tick_;
  bool store_is_failing_ = false;
  bool stopping_ = false;
};

}  // namespace gpurun::daemon
