#include "server/softgpu/ptx/syntax/outline.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string>

#include "server/softgpu/ptx/machine/address_map.h"
#include "server/softgpu/ptx/syntax/parser.h"

namespace gpurun::ptx {
namespace {

void ReadHeader(Lexer& lexer, Outline& outline) {
  lexer.Expect(".version");
  const double version = std::bit_cast<double>(lexer.TakeLiteral().As(Type::kF64));
  outline.version = static_cast<int>(std::lround(version * 10));
  lexer.Expect(".target");
  do {
    const std::string_view target = lexer.TakeName();
    if (target.starts_with("sm_")) {
      std::from_chars(target.data() + 3, target.data() + target.size(), outline.target);
    }
  } while (lexer.Accept(","));
}

void ReadFunction(Lexer& lexer, Outline& outline) {
  const std::string_view keyword = lexer.Take();
  if (lexer.Accept("(")) {
    lexer.SkipUntil(")");
    lexer.Take();
  }
  const std::string_view name = lexer.TakeName();
  const auto [entry, is_new] = outline.function_index.emplace(name, outline.functions.size());
  if (is_new) outline.functions.push_back({.name = name, .is_kernel = keyword == ".entry"});
  lexer.SkipUntil("{;");
  if (lexer.Accept(";")) return;
  lexer.SkipBraces();
  outline.functions[entry->second].definition = lexer.TextSince(keyword);
}

void ReadAlias(Lexer& lexer, Outline& outline) {
  const std::string_view alias = lexer.TakeName();
  lexer.Expect(",");
  const auto original = outline.function_index.find(lexer.Peek());
  if (original == outline.function_index.end()) lexer.Fail("the name of a function");
  const size_t index = original->second;
  outline.function_index[alias] = index;
  lexer.Take();
  lexer.Expect(";");
}

void ReadVariables(Lexer& lexer, bool external, Outline& outline) {
  for (Declaration& declaration : ParseDeclarations(lexer)) {
    declaration.external = external;
    if (declaration.elements == 0 && !declaration.initializer.empty()) {
      declaration.elements = std::ranges::count(declaration.initializer, ',') + 1;
    }
    ModuleVariable variable{declaration};
    if (variable.InDataSegment()) {
      variable.offset = RoundUp(outline.data_bytes, declaration.alignment);
      outline.data_bytes = variable.offset + declaration.size();
      outline.data_alignment = std::max<uint64_t>(outline.data_alignment, declaration.alignment);
    }
    outline.variable_index[declaration.name] = outline.variables.size();
    outline.variables.push_back(variable);
  }
}

void ReadTopLevel(Lexer& lexer, Outline& outline) {
  const bool external = lexer.Accept(".extern");
  if (lexer.Peek() == ".visible" || lexer.Peek() == ".weak" || lexer.Peek() == ".common") {
    lexer.Take();
  }
  if (lexer.Peek() == ".entry" || lexer.Peek() == ".func") {
    ReadFunction(lexer, outline);
  } else if (lexer.Accept(".alias")) {
    ReadAlias(lexer, outline);
  } else if (lexer.Accept(".address_size")) {
    lexer.Expect("64");
  } else if (lexer.Peek() == ".file" || lexer.Peek() == ".pragma") {
    lexer.SkipLine();
  } else if (lexer.Accept(".section")) {
    lexer.SkipUntil("{");
    lexer.SkipBraces();
  } else if (ParseSpace(lexer.Peek())) {
    ReadVariables(lexer, external, outline);
  } else {
    lexer.Fail("a declaration");
  }
}

// "name", "generic(name)", either with "+offset".
uint64_t TakeAddress(Lexer& lexer, const Outline& outline, uint64_t data_address) {
  std::string_view name = lexer.TakeName();
  if (name == "generic" && lexer.Accept("(")) {
    name = lexer.TakeName();
    lexer.Expect(")");
  }
  const uint64_t offset = lexer.Accept("+") ? lexer.TakeInteger() : 0;
  if (const FunctionText* function = outline.FindFunction(name)) {
    return outline.AddressOf(*function) + offset;
  }
  const ModuleVariable* variable = outline.FindVariable(name);
  if (variable == nullptr || !variable->InDataSegment()) {
    throw BadPtx("an initialiser refers to " + std::string(name) + ", which is not defined");
  }
  return data_address + variable->offset + offset;
}

uint64_t TakeElement(Lexer& lexer, Type type, const Outline& outline, uint64_t data_address) {
  if (lexer.AtName()) return TakeAddress(lexer, outline, data_address);
  const Literal literal = lexer.TakeLiteral();
  if (!lexer.Accept("(")) return literal.As(type);
  // "0xFF00(name)" is one byte of an address.
  const uint64_t address = TakeAddress(lexer, outline, data_address);
  lexer.Expect(")");
  return (address & literal.bits) >> (std::countr_zero(literal.bits) % 64);
}

}  // namespace

const FunctionText* Outline::FindFunction(std::string_view name) const {
  const auto found = function_index.find(name);
  return found == function_index.end() ? nullptr : &functions[found->second];
}

const ModuleVariable* Outline::FindVariable(std::string_view name) const {
  const auto found = variable_index.find(name);
  return found == variable_index.end() ? nullptr : &variables[found->second];
}

uint64_t Outline::AddressOf(const FunctionText& function) const {
  // Pointers to C++ member functions need the low bit clear.
  return kFunctionWindow + 16 * (&function - functions.data());
}

Outline ReadOutline(std::string_view text) {
  Outline outline;
  Lexer lexer(text);
  try {
    ReadHeader(lexer, outline);
    while (!lexer.AtEnd()) ReadTopLevel(lexer, outline);
  } catch (const BadPtx& error) {
    const auto line = std::ranges::count(lexer.TextSince(text), '\n') + 1;
    throw BadPtx("line " + std::to_string(line) + ": " + error.what());
  }
  return outline;
}

void WriteInitialData(const Outline& outline, uint64_t address, MutableBytes data) {
  std::ranges::fill(data, std::byte{0});
  for (const ModuleVariable& variable : outline.variables) {
    const Declaration& declaration = variable.declaration;
    if (!variable.InDataSegment() || declaration.initializer.empty()) continue;
    const size_t size = SizeOf(declaration.type);
    uint64_t index = 0;
    for (Lexer lexer(declaration.initializer); !lexer.AtEnd();) {
      if (lexer.Accept(",") || lexer.Accept("{") || lexer.Accept("}")) continue;
      if (index == declaration.elements) {
        throw BadPtx("too many initialisers for " + std::string(declaration.name));
      }
      const uint64_t bits = TakeElement(lexer, declaration.type, outline, address);
      std::memcpy(&data[variable.offset + size * index++], &bits, std::min(size, sizeof(bits)));
    }
  }
}

}  // namespace gpurun::ptx
