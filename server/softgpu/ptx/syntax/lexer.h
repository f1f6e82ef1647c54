// Splits PTX into tokens. A dot starts a new token, so "ld.global.f32" is three.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "server/softgpu/ptx/syntax/types.h"

namespace gpurun::ptx {

// Text that is malformed or not supported. Never leaves the library.
class BadPtx : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Literal {
  enum class Kind : uint8_t { kInteger, kF32, kF64 };

  // The bits that the literal stands for in an operand or variable of this type.
  uint64_t As(Type type) const;

  Kind kind = Kind::kInteger;
  uint64_t bits = 0;
};

class Lexer {
 public:
  // The lexer refers to `text`, and so do the tokens that it returns.
  explicit Lexer(std::string_view text);

  bool AtEnd() const { return token_.empty(); }
  bool AtName() const;
  bool AtDirective() const { return token_.size() > 1 && token_[0] == '.'; }
  bool AtLiteral() const;
  std::string_view Peek() const { return token_; }

  std::string_view Take();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  std::string_view TakeName();
  Literal TakeLiteral();
  uint64_t TakeInteger();

  // These skip much faster than taking tokens does.
  void SkipLine();
  void SkipUntil(std::string_view punctuation);  // Stops at any one of the characters.
  void SkipBraces();                             // From "{" to just after its "}".

  // The text from the start of an earlier token up to the current one.
  std::string_view TextSince(std::string_view token) const;

  [[noreturn]] void Fail(const std::string& expected) const;

 private:
  void ScanFrom(size_t position);
  size_t SkipComment(size_t position) const;
  size_t EndOfString(size_t position) const;
  size_t EndOfToken(size_t position) const;
  size_t offset() const { return token_.data() - text_.data(); }

  std::string_view text_;
  std::string_view token_;
};

}  // namespace gpurun::ptx
