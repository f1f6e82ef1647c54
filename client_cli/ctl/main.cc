// gpuctl: shows what a pool of GPU servers is doing.
#include <CLI/CLI.hpp>
#include <array>
#include <cstdio>
#include <span>

#include "client_cli/common/report.h"
#include "client_cli/common/values.h"
#include "client_cli/control/control_client.h"
#include "client_cli/ctl/listings.h"

namespace gpurun::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  gpuctl gpus
  gpuctl --config /var/lib/gpurun/admin.yaml leases
  gpuctl leases --json | jq -r '.[].id')";

using Output = absl::StatusOr<std::string>;

struct Subcommand {
  const char* name;
  const char* help;
  Output (*run)(ControlClient& client, bool json);
};

Output ListGpus(ControlClient& client, bool json) {
  const absl::StatusOr<v1::ListGpusResponse> listing = client.ListGpus();
  if (!listing.ok()) return listing.status();
  return json ? GpusAsJson(*listing) : GpusAsTable(*listing);
}

Output ListLeases(ControlClient& client, bool json) {
  const absl::StatusOr<v1::ListLeasesResponse> listing = client.ListLeases();
  if (!listing.ok()) return listing.status();
  return json ? LeasesAsJson(*listing) : LeasesAsTable(*listing, std::chrono::system_clock::now());
}

constexpr auto kSubcommands = std::to_array<Subcommand>({
    {"gpus", "List the GPUs, and how much of each is leased and used", ListGpus},
    {"leases", "List who holds which share", ListLeases},
});

struct Arguments {
  std::string config_file;
  std::string servers;
  bool json = false;
  const Subcommand* subcommand = nullptr;
};

void Describe(CLI::App& app, Arguments& arguments) {
  app.footer(kExamples)->fallthrough()->require_subcommand(0, 1);
  app.set_version_flag("--version", "gpuctl " GPURUN_VERSION);
  app.add_option("--config", arguments.config_file,
                 "Client configuration (default: ~/.config/gpurun/config.yaml)")
      ->type_name("FILE")
      ->envname("GPURUN_CONFIG");
  app.add_option("--server", arguments.servers,
                 "Ask these servers, with the configuration's credentials")
      ->type_name("HOST:PORT[,...]")
      ->envname("GPURUN_SERVER");
  for (const Subcommand& subcommand : kSubcommands) {
    app.add_subcommand(subcommand.name, subcommand.help)
        ->callback([&] { arguments.subcommand = &subcommand; })
        ->add_flag("--json", arguments.json, "Print one JSON array of objects");
  }
}

Result<Config> ChooseConfig(const Arguments& arguments) {
  ConfigChoice choice{.file = arguments.config_file};
  if (!arguments.servers.empty()) {
    const Result<std::vector<Address>> servers = ParseAddresses(arguments.servers);
    if (!servers) return Error{"--server: " + servers.error().message};
    choice.servers = *servers;
  }
  const Result<std::optional<Config>> loaded = LoadConfig(choice);
  if (!loaded) return loaded.error();
  if (const std::optional<Config>& config = *loaded) return *config;
  return Error{std::string("there is no configuration; ") + kHowToConfigure};
}

int Fail(const std::string& message, int status = kExitFailure) {
  Report("gpuctl", message);
  return status;
}

int Main(int argc, char** argv) {
  for (const char* word : std::span(argv, argc)) {
    if (const Result<> plain = CheckForPastedDash(word); !plain) return Fail(plain.error().message);
  }
  CLI::App app("Shows what a pool of GPU servers is doing.", "gpuctl");
  Arguments arguments;
  Describe(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(std::string(error.what()) + "; see gpuctl --help");
  }
  if (arguments.subcommand == nullptr) {
    std::fputs(app.help().c_str(), stderr);
    return kExitFailure;
  }

  const Result<Config> config = ChooseConfig(arguments);
  if (!config) return Fail(config.error().message);
  ControlClient client(*config);
  const Output output = arguments.subcommand->run(client, arguments.json);
  if (!output.ok()) {
    return Fail(std::string(output.status().message()),
                IsWorthRetrying(output.status()) ? kExitRetry : kExitFailure);
  }
  if (std::fputs(output->c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return Fail(SystemError("cannot write the listing").message);
  }
  return 0;
}

}  // namespace
}  // namespace gpurun::cli

int main(int argc, char** argv) { return gpurun::cli::Main(argc, argv); }
