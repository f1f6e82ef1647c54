#include "client_cli/control/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <set>

#include "client_cli/common/values.h"
#include "proto/base/unique_fd.h"
#include "proto/base/units.h"
#include "proto/control/protocol.h"

namespace gpurun::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestFile = kMiB;

Result<std::string> ReadText(const YAML::Node& node) {
  if (node.IsMap() || node.IsSequence()) return Error{"expected one value, not a list or a map"};
  std::string text(absl::StripAsciiWhitespace(node.Scalar()));
  if (text.empty()) return Error{"the value is missing"};
  return text;
}

Result<> ReadWord(const YAML::Node& node, std::string& word) {
  const Result<std::string> text = ReadText(node);
  if (!text) return text.error();
  if (!std::ranges::all_of(*text, absl::ascii_isgraph)) {
    return Error{"the value has a space or a character outside ASCII, such as a curly quote"};
  }
  word = *text;
  return {};
}

Result<> ReadVersion(const YAML::Node& node, Config&) {
  const Result<std::string> version = ReadText(node);
  if (!version) return version.error();
  if (*version == std::to_string(control::kClientConfigVersion)) return {};
  return Error{absl::StrCat("the file has format ", *version, " and this release reads format ",
                            control::kClientConfigVersion)};
}

// A list, or one value as --server takes it.
Result<> ReadServers(const YAML::Node& node, Config& config) {
  if (node.IsSequence()) {
    if (node.size() == 0) return Error{"the list is empty"};
    for (const YAML::Node& item : node) {
      if (Result<> read = ReadServers(item, config); !read) return read;
    }
    return {};
  }
  const Result<std::string> text = ReadText(node);
  if (!text) return text.error();
  const Result<std::vector<Address>> addresses = ParseAddresses(*text);
  if (!addresses) return addresses.error();
  config.servers.insert(config.servers.end(), addresses->begin(), addresses->end());
  return {};
}

Result<> ReadCa(const YAML::Node& node, Config& config) {
  const Result<std::string> text = ReadText(node);
  if (!text) return text.error();
  config.ca = *text + '\n';
  const std::unique_ptr<BIO, decltype(&BIO_free)> pem(BIO_new_mem_buf(config.ca.c_str(), -1),
                                                      BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(pem.get(), nullptr, nullptr, nullptr), X509_free);
  if (certificate) return {};
  return Error{"expected a whole PEM certificate, on indented lines after 'ca: |'"};
}

struct Key {
  std::string_view name;
  bool required;
  Result<> (*read)(const YAML::Node&, Config&);
};

// In the order in which they are read: a newer format explains whatever else is wrong.
constexpr std::array<Key, 5> kKeys = {{
    {"version", false, ReadVersion},
    {"servers", true, ReadServers},
    {"ca", true, ReadCa},
    {"server_name", false,
     [](const YAML::Node& node, Config& config) { return ReadWord(node, config.server_name); }},
    {"token", true,
     [](const YAML::Node& node, Config& config) { return ReadWord(node, config.token); }},
}};
constexpr const char* kKeyNames = "version, servers, ca, server_name and token";

Error ErrorAt(const fs::path& file, const YAML::Mark& mark, const std::string& cause) {
  return {absl::StrCat(file.string(), ":", std::max(mark.line, 0) + 1, ": ", cause)};
}

Result<Config> ReadDocument(const YAML::Node& document, const fs::path& file) {
  if (document.IsNull()) return Error{file.string() + ": the file is empty"};
  if (!document.IsMap()) {
    return ErrorAt(file, document.Mark(), absl::StrCat("expected the keys ", kKeyNames));
  }

  Config config{.file = file};
  std::set<std::string_view> seen;
  for (const Key& key : kKeys) {
    for (const auto& entry : document) {
      if (entry.first.Scalar() != key.name) continue;
      const Result<> read = seen.insert(key.name).second ? key.read(entry.second, config)
                                                         : Error{"the key appears twice"};
      if (read) continue;
      return ErrorAt(file, entry.first.Mark(), entry.first.Scalar() + ": " + read.error().message);
    }
  }
  for (const auto& entry : document) {
    const std::string name = entry.first.Scalar();
    if (seen.contains(name)) continue;
    // After a mistake in punctuation, the rest of the key may be a token.
    const std::string word = name.substr(0, name.find_first_of(" :="));
    return ErrorAt(
        file, entry.first.Mark(),
        absl::StrCat("unknown key '", word, word == name ? "" : "...", "'; there are ", kKeyNames));
  }
  for (const Key& key : kKeys) {
    if (!key.required || seen.contains(key.name)) continue;
    return Error{file.string() + ": the key '" + std::string(key.name) + "' is missing"};
  }
  return config;
}

// yaml-cpp does not know a lone CR as a line break, and pasted text has no-break spaces. In UTF-16,
// which yaml-cpp decodes itself, these bytes mean something else.
std::string Normalize(const std::string& text) {
  if (text.find('\0') != std::string::npos) return text;
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00A0", " "}});
}

// A file that is there but out of reach counts, so that it gives an error and is not passed over.
bool IsPresent(const fs::path& file) {
  struct stat status;
  if (lstat(file.c_str(), &status) == 0) return true;
  return errno == EACCES && lstat(file.parent_path().c_str(), &status) == 0;
}

fs::path FindConfig() {
  std::vector<fs::path> folders;
  if (const auto folder = GetVariable("XDG_CONFIG_HOME")) {
    folders.emplace_back(*folder);
  } else if (const auto home = GetVariable("HOME")) {
    folders.push_back(fs::path(*home) / ".config");
  }
  folders.emplace_back("/etc");
  for (const fs::path& folder : folders) {
    if (fs::path file = folder / "gpurun/config.yaml"; IsPresent(file)) return file;
  }
  return {};
}

}  // namespace

Result<Config> ParseConfig(const std::string& text, const fs::path& file) {
  if (text.starts_with("```")) return ErrorAt(file, {}, "remove the Markdown fence lines (```)");
  try {
    return ReadDocument(YAML::Load(Normalize(text)), file);
  } catch (const YAML::Exception& error) {
    return ErrorAt(file, error.mark, "not valid YAML: " + error.msg);
  }
}

Result<Config> ReadConfig(const fs::path& file) {
  const std::string cannot_read = "cannot read the configuration " + file.string();
  const UniqueFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return SystemError(cannot_read);

  std::string text;
  std::array<char, 4096> block;
  while (const ssize_t size = read(fd.get(), block.data(), block.size())) {
    if (size < 0) return SystemError(cannot_read);
    text.append(block.data(), size);
    if (text.size() > kLargestFile) return SystemError(cannot_read, EFBIG);
  }
  return ParseConfig(text, file);
}

Result<std::optional<Config>> LoadConfig(const ConfigChoice& choice) {
  const fs::path file = choice.file.empty() ? FindConfig() : choice.file;
  if (file.empty()) {
    if (choice.servers.empty()) return std::optional<Config>();
    return Error{absl::StrCat("--server needs a configuration with a token; ", kHowToConfigure)};
  }
  Result<Config> config = ReadConfig(file);
  if (!config) return config.error();
  if (!choice.servers.empty()) config->servers = choice.servers;
  return std::optional(std::move(*config));
}

}  // namespace gpurun::cli
