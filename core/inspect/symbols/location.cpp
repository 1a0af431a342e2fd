#include "inspect/symbols/location.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "inspect/target/typed_location.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext {
namespace {

bool is_identifier(std::string_view text) {
  const auto letter = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || c == '_';
  };
  return !text.empty() && !parse_unsigned(text.substr(0, 1)) && std::ranges::all_of(text, letter);
}

}  // namespace

Location Location::parse(std::string_view text) {
  TypedLocation typed = TypedLocation::parse(text);
  Location location{std::move(typed.file), typed.line, std::move(typed.function)};
  if (!location.file.empty())
    location.file = std::filesystem::path(location.file).lexically_normal();
  while (location.file.starts_with("../")) location.file.erase(0, 3);
  if (location.function.empty()) return location;
  location.function = plain_name(demangle(location.function));
  if (location.function.starts_with("::")) location.function.erase(0, 2);
  const bool is_operator =
      contains(location.function, "operator") && !is_identifier(location.identifier());
  if (is_operator || !is_identifier(location.identifier()) || location.function.starts_with('*'))
    location.function.clear();
  return location;
}

std::string_view Location::identifier() const {
  return std::string_view(function).substr(function.find_last_of(":~") + 1);
}

std::string plain_name(std::string_view demangled) {
  std::string name;
  int depth = 0;
  for (const char c : short_name(demangled)) {
    if (c == '<') ++depth;
    if (depth == 0) name += c;
    if (c == '>' && depth > 0) --depth;
  }
  return name;
}

std::vector<Symbol> symbols_at(const Binary& binary, const Location& location) {
  if (location.function.empty()) return {};
  const std::string_view identifier = location.identifier();
  const std::string mangled = fmt::format("{}{}", identifier.size(), identifier);
  std::vector<Symbol> symbols = binary.fullest_table().containing(identifier);
  std::erase_if(symbols, [&](const Symbol& symbol) {
    if (symbol.name.starts_with("_Z") && !contains(symbol.name, mangled)) return true;
    const std::string name = plain_name(demangle(symbol.name));
    return name != location.function && !name.ends_with("::" + location.function);
  });
  return symbols;
}

bool may_hold(Binary& binary, const Location& location) {
  if (!location.is_known() || !symbols_at(binary, location).empty()) return true;
  // The mangled names of std::string's members and the like abbreviate their scopes.
  if (location.function.starts_with("std::")) {
    return !binary.fullest_table().containing(location.identifier()).empty();
  }
  DebugInfo* dwarf = binary.dwarf_file() ? binary.debug_info() : nullptr;
  return dwarf &&
         dwarf->may_name(location.file.empty() ? location.identifier() : base_name(location.file));
}

}  // namespace pyext
