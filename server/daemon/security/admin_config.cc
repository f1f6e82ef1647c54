#include "server/daemon/security/admin_config.h"

#include <absl/strings/ascii.h>
#include <yaml-cpp/yaml.h>

#include "proto/control/protocol.h"
#include "server/support/files.h"

namespace gpurun::daemon {
namespace {

// Empty if there is none to be had.
std::string ReadToken(const std::filesystem::path& path) {
  try {
    return YAML::LoadFile(path)["token"].as<std::string>();
  } catch (const YAML::Exception&) {
    return "";
  }
}

}  // namespace

absl::Status WriteAdminConfig(const std::filesystem::path& path, const std::string& server,
                              const TlsIdentity& identity, Authenticator& authenticator) {
  std::string token = ReadToken(path);
  if (absl::Status known = authenticator.Authenticate(token).status(); !known.ok()) {
    if (!absl::IsUnauthenticated(known)) return known;
    ASSIGN_OR_RETURN(token, authenticator.CreateAdminToken());
  }

  YAML::Emitter yaml;
  yaml << YAML::Comment("Written by gpurund at each start. The token is a secret.");
  yaml << YAML::BeginMap;
  yaml << "version" << control::kClientConfigVersion;
  yaml << "servers" << YAML::BeginSeq << YAML::DoubleQuoted << server << YAML::EndSeq;
  if (!identity.server_name.empty()) yaml << "server_name" << identity.server_name;
  yaml << "token" << token;
  yaml << "ca" << YAML::Literal << std::string(absl::StripAsciiWhitespace(identity.ca_pem));
  yaml << YAML::EndMap;
  return support::WritePrivateFile(path, std::string(yaml.c_str()) + "\n");
}

}  // namespace gpurun::daemon
