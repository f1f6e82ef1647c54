#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "proto/base/bytes.h"

namespace gpurun::interposer {

// Encoded replies by encoded question, for questions whose answer cannot change.
class AnswerCache {
 public:
  const std::string* Find(std::string_view question) const {
    const auto found = answers_.find(question);
    return found == answers_.end() ? nullptr : &found->second;
  }

  void Add(std::string question, std::string answer) {
    // Answers about unloaded code are never asked for again. This bounds what they take.
    if (answers_.size() == kCapacity) Clear();
    answers_.emplace(std::move(question), std::move(answer));
  }

  void Clear() { answers_.clear(); }

 private:
  static constexpr size_t kCapacity = 100'000;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::unordered_map<std::string, std::string, Hash, std::equal_to<>> answers_;
};

inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace gpurun::interposer
