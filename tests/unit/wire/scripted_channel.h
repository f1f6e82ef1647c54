#pragma once

#include <algorithm>
#include <vector>

#include "proto/transport/channel.h"

namespace gpurun {

// Gives the bytes of a script, at most `piece` at a time, and then ends. Keeps what is sent.
class ScriptedChannel final : public transport::Channel {
 public:
  explicit ScriptedChannel(Bytes script = {}, size_t piece = SIZE_MAX)
      : script_(script), piece_(piece) {}

  Result<> Send(std::span<const Bytes> parts) override {
    for (const Bytes part : parts) sent.insert(sent.end(), part.begin(), part.end());
    return {};
  }

  Result<size_t> Receive(MutableBytes buffer) override {
    if (script_.empty()) return Error{"the script has ended"};
    const size_t count = std::min({buffer.size(), script_.size(), piece_});
    std::ranges::copy(script_.first(count), buffer.begin());
    script_ = script_.subspan(count);
    return count;
  }

  bool WaitReadable(std::chrono::microseconds /*timeout*/) override { return true; }
  void Shutdown() override { script_ = {}; }
  void AbandonAfterFork() override {}
  std::string_view name() const override { return "script"; }

  std::vector<std::byte> sent;

 private:
  Bytes script_;
  size_t piece_;
};

}  // namespace gpurun
