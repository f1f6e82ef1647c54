// A value or the reason there is none, for code that the interposer links and that therefore
// cannot use Abseil.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>
#include <variant>

namespace gpurun {

// The message is fit to show a user: lower case, no full stop, and it names the cause.
struct Error {
  std::string message;
  bool permanent = false;  // Set where it is known that trying again cannot help.
};

// "<what>: <the text for errno>".
inline Error SystemError(const std::string& what, int code = errno) {
  return {what + ": " + std::generic_category().message(code)};
}

// `Result<>` carries no value; `return {};` is its success.
template <typename T = std::monostate>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

}  // namespace gpurun
