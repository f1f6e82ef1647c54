// How the commands tell a user, and a script, what happened.
#pragma once

#include <string>
#include <string_view>

namespace gpurun::cli {

inline constexpr int kExitRetry = 75;     // The same command may work later.
inline constexpr int kExitFailure = 125;  // It will not.
inline constexpr int kExitNotExecutable = 126;
inline constexpr int kExitNotFound = 127;

constexpr int ExitStatusForSignal(int signal) { return 128 + signal; }

// Replaces control characters and whatever is not UTF-8, so that any text can be shown or sent.
std::string OneLine(std::string_view text);

// Writes "PROGRAM: MESSAGE" to stderr as one line.
void Report(std::string_view program, std::string_view message);

}  // namespace gpurun::cli
