#include "server/softgpu/device/config.h"

#include <cstdlib>
#include <utility>

#include "server/softgpu/device/text.h"

namespace gpurun::softgpu {
namespace {

Config DryDefaults() {
  return {.mode = Mode::kDry, .memory = 80 * kGiB, .cc_major = 9, .multiprocessors = 132};
}

Result<> ReadInt(std::string_view text, int least, int most, int& out) {
  const std::optional<int> value = ParseInt(text);
  if (!value || *value < least || *value > most) {
    return Error{"expected a number from " + std::to_string(least) + " to " + std::to_string(most)};
  }
  out = *value;
  return {};
}

Result<> ReadSize(std::string_view text, uint64_t least, uint64_t& out) {
  const Result<uint64_t> size = ParseSize(text);
  if (!size) return size.error();
  if (*size < least) return Error{"expected at least " + FormatSize(least)};
  out = *size;
  return {};
}

Result<> ReadTime(std::string_view text, Duration& out) {
  using namespace std::chrono_literals;
  static constexpr std::pair<std::string_view, Duration> kUnits[] = {
      {"ns", 1ns}, {"us", 1us}, {"ms", 1ms}, {"s", 1s}};
  if (text == "0") text = "0s";
  for (const auto& [suffix, unit] : kUnits) {
    if (!text.ends_with(suffix)) continue;
    const std::optional<int> count = ParseInt(text.substr(0, text.size() - suffix.size()));
    if (!count || *count < 0) break;
    out = *count * unit;
    return {};
  }
  return Error{"expected a time such as 0, 500ns, 100us or 20ms"};
}

Result<> ReadComputeCapability(std::string_view text, Config& config) {
  const std::vector<std::string_view> parts = Split(text, '.');
  if (parts.size() != 2 || !ReadInt(parts[0], 5, 99, config.cc_major) ||
      !ReadInt(parts[1], 0, 9, config.cc_minor)) {
    return Error{"expected a compute capability such as 9.0"};
  }
  return {};
}

Result<> ReadSetting(std::string_view key, std::string_view value, Config& config) {
  if (key == "mode") {
    if (value != "execute" && value != "dry") return Error{"expected execute or dry"};
    return {};
  }
  if (key == "count") return ReadInt(value, 1, kMaxDevices, config.count);
  if (key == "memory") return ReadSize(value, 2 * kMiB, config.memory);
  if (key == "context") return ReadSize(value, 0, config.context_bytes);
  if (key == "cc") return ReadComputeCapability(value, config);
  if (key == "sms") return ReadInt(value, 1, 1024, config.multiprocessors);
  if (key == "kernel") return ReadTime(value, config.wave_time);
  if (key == "switch") return ReadTime(value, config.switch_time);
  return Error{"the keys are mode, count, memory, context, cc, sms, kernel and switch"};
}

std::pair<std::string_view, std::string_view> KeyAndValue(std::string_view setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string_view::npos) return {setting, ""};
  return {Trim(setting.substr(0, equals)), Trim(setting.substr(equals + 1))};
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

Result<Config> ParseConfig(std::string_view text) {
  const std::vector<std::string_view> settings = Split(text, ',');
  // The mode chooses the other keys' defaults, wherever it stands.
  Config config;
  for (std::string_view setting : settings) {
    const auto [key, value] = KeyAndValue(setting);
    if (key == "mode") config = value == "dry" ? DryDefaults() : Config();
  }
  for (std::string_view setting : settings) {
    if (setting.empty()) continue;
    const auto [key, value] = KeyAndValue(setting);
    if (const Result<> read = ReadSetting(key, value, config); !read) {
      return Error{"bad setting '" + std::string(setting) + "': " + read.error().message};
    }
  }
  return config;
}

Result<Config> ConfigFromEnvironment() {
  Result<Config> config = ParseConfig(Variable("SOFTGPU"));
  if (config) {
    config->state_path = Variable("SOFTGPU_STATE");
    config->record_path = Variable("SOFTGPU_RECORD");
  }
  return config;
}

}  // namespace gpurun::softgpu
