#include "server/support/address.h"

#include "tests/unit/daemon/fixtures.h"

namespace gpurun::daemon {
namespace {

using support::HostPort;

TEST(Address, ReadsWhatItWrites) {
  for (const char* text : {"gpu-1.example.com:56001", "0.0.0.0:0", "[::1]:65535"}) {
    EXPECT_EQ(HostPort::Parse(text).value().ToString(), text);
  }
}

TEST(Address, RefusesWhatIsNotHostAndPort) {
  for (const char* text :
       {"", "host", "host:", ":1", "host:65536", "host:-1", "host:1x", "::1:1", "[x]:1", "a,b:1"}) {
    EXPECT_TRUE(Fails(HostPort::Parse(text).status(), absl::StatusCode::kInvalidArgument, "PORT"))
        << text;
  }
}

TEST(Address, NamesAPortThatIsTaken) {
  const auto first = support::Listen({"127.0.0.1", 0}).value();
  const HostPort taken{"127.0.0.1", first.port};
  EXPECT_TRUE(Fails(support::Listen(taken).status(), absl::StatusCode::kUnavailable,
                    taken.ToString() + ": Address already in use"));
}

}  // namespace
}  // namespace gpurun::daemon
