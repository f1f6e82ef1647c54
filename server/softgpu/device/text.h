// Small pieces of parsing for settings that come from the environment.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <vector>

namespace gpurun::softgpu {

inline std::string_view Trim(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// The trimmed fields of `text`. Empty text has none.
inline std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  while (!text.empty()) {
    const size_t end = text.find(separator);
    fields.push_back(Trim(text.substr(0, end)));
    text = end == std::string_view::npos ? "" : text.substr(end + 1);
  }
  return fields;
}

// The number that is the whole of `text`.
inline std::optional<int> ParseInt(std::string_view text, int base = 10) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace gpurun::softgpu
