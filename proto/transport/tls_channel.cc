#include "proto/transport/tls_channel.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

namespace gpurun::transport {
namespace {

using std::chrono::microseconds;

constexpr size_t kRecordBytes = TlsSession::kRecordBytes;

// What one system call moves at most: enough to make its cost small, and still within the L2 cache.
constexpr size_t kBurstBytes = size_t{256} << 10;

// The sender and the receiver share only the session. They hold its lock for one record at a time,
// and never while they wait for the socket.
class TlsChannel final : public Channel {
 public:
  TlsChannel(UniqueFd socket, std::unique_ptr<TlsSession> session)
      : socket_(std::move(socket)), session_(std::move(session)) {}

  Result<> Handshake(Deadline deadline) {
    while (true) {
      const Result<bool> complete = session_->ContinueHandshake();
      session_->TakeOutput(outgoing_);  // After a failure, the alert that tells the peer why.
      Result<> written = WriteExactly(socket_.fd(), outgoing_, deadline);
      if (!complete) return complete.error();
      if (!written || *complete) return written;

      const Result<size_t> received = ReadSome(socket_.fd(), incoming_, deadline);
      if (!received) return received.error();
      session_->Feed(Bytes(incoming_).first(*received));
    }
  }

  Result<> Send(std::span<const Bytes> parts) override {
    size_t gathered = 0;
    for (const Bytes& part : parts) {
      for (Bytes rest = part; !rest.empty();) {
        const Bytes piece = rest.first(std::min(rest.size(), kRecordBytes - gathered));
        rest = rest.subspan(piece.size());

        // A piece that is a record by itself is encrypted from where it lies.
        Bytes record = piece;
        if (gathered > 0 || (piece.size() < kRecordBytes && &part != &parts.back())) {
          std::memcpy(&gathering_[gathered], piece.data(), piece.size());
          gathered += piece.size();
          if (gathered < kRecordBytes) continue;
          record = Bytes(gathering_).first(std::exchange(gathered, 0));
        }
        if (Result<> queued = Queue(record); !queued) return queued;
      }
    }
    if (gathered > 0) {
      if (Result<> queued = Queue(Bytes(gathering_).first(gathered)); !queued) return queued;
    }
    return Flush();
  }

  Result<size_t> Receive(MutableBytes buffer) override {
    if (Result<> open = socket_.CheckOpen(); !open) return open.error();
    size_t stored = 0;
    while (stored < buffer.size()) {
      Result<size_t> opened = Open(buffer.subspan(stored));
      if (opened && *opened > 0) {
        stored += *opened;
      } else if (stored > 0) {
        break;
      } else if (!opened) {
        return opened;
      } else if (Result<> filled = Fill(); !filled) {
        return filled.error();
      }
    }
    return stored;
  }

  // Bytes on the socket are not enough: they may be only part of a record.
  bool WaitReadable(microseconds timeout) override {
    const Deadline start = Clock::now();
    while (!CanOpen()) {
      const auto waited = std::chrono::duration_cast<microseconds>(Clock::now() - start);
      if (!socket_.WaitReadable(std::max(timeout - waited, microseconds(0)))) return false;
      if (!Fill()) break;
    }
    return true;
  }

  void Shutdown() override { socket_.Shutdown(); }
  void AbandonAfterFork() override { socket_.AbandonAfterFork(); }
  std::string_view name() const override { return "tcp"; }

 private:
  Result<> Queue(Bytes record) {
    if (queued_bytes_ >= kBurstBytes) {
      if (Result<> flushed = Flush(); !flushed) return flushed;
    }
    queued_bytes_ += record.size();
    const std::lock_guard lock(session_mutex_);
    return session_->Seal(record);
  }

  Result<> Flush() {
    {
      const std::lock_guard lock(session_mutex_);
      session_->TakeOutput(outgoing_);
    }
    queued_bytes_ = 0;
    const Bytes ciphertext = outgoing_;
    return socket_.Send({&ciphertext, 1});
  }

  Result<size_t> Open(MutableBytes buffer) {
    const std::lock_guard lock(session_mutex_);
    return session_->Open(buffer);
  }

  bool CanOpen() {
    const std::lock_guard lock(session_mutex_);
    return session_->CanOpen();
  }

  // Only when the session has asked for more ciphertext, since this overwrites what it was lent.
  Result<> Fill() {
    const Result<size_t> received = socket_.Receive(incoming_);
    if (!received) return received.error();
    const std::lock_guard lock(session_mutex_);
    session_->Feed(Bytes(incoming_).first(*received));
    return {};
  }

  Socket socket_;
  std::mutex session_mutex_;
  std::unique_ptr<TlsSession> session_;

  // The sender's.
  std::array<std::byte, kRecordBytes> gathering_;
  std::vector<std::byte> outgoing_;
  size_t queued_bytes_ = 0;

  // The receiver's.
  std::array<std::byte, kBurstBytes> incoming_;
};

}  // namespace

Result<std::unique_ptr<Channel>> OpenTlsChannel(UniqueFd socket, TlsRole role, const LeaseKey& key,
                                                Deadline deadline) {
  Result<std::unique_ptr<TlsSession>> session = TlsSession::Create(role, key);
  if (!session) return session.error();
  auto channel = std::make_unique<TlsChannel>(std::move(socket), std::move(*session));
  if (Result<> shaken = channel->Handshake(deadline); !shaken) return shaken.error();
  return std::unique_ptr<Channel>(std::move(channel));
}

}  // namespace gpurun::transport
