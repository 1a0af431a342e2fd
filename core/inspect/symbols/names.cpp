#include "inspect/symbols/names.h"

#include <cxxabi.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <optional>

#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kLongestKeptArguments = 16;

std::optional<std::string> run_demangler(const std::string& mangled) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (!text) return std::nullopt;
  return text.get();
}

// The demangler refuses names of over 1,024 bytes, which templates often exceed. It can still read
// the scopes that come before the first template argument.
std::optional<std::string> demangle_leading_scopes(std::string_view symbol) {
  symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZNKL"), symbol.size()));
  size_t end = symbol.starts_with("St") ? 2 : 0;
  while (end < symbol.size()) {
    const size_t start = end + (symbol[end] == 'L' ? 1 : 0);
    const size_t digits = symbol.find_first_not_of("0123456789", start);
    const auto length = parse_unsigned(symbol.substr(start, digits - start));
    if (!length || digits == std::string_view::npos || *length > symbol.size()) break;
    end = digits + *length;
  }
  const auto scopes = run_demangler("_ZN" + std::string(symbol.substr(0, end)) + "E");
  if (!scopes) return std::nullopt;
  return *scopes + "…";
}

// The length of the bracketed group that starts `text`. Within parentheses, < and > are operators.
size_t group_length(std::string_view text) {
  int round = 0;
  int angle = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '(' || c == '{' || c == '[') ++round;
    if (c == ')' || c == '}' || c == ']') --round;
    if (round == 0 && c == '<') ++angle;
    if (round == 0 && c == '>') --angle;
    if (round <= 0 && angle <= 0) return i + 1;
  }
  return text.size();
}

// The length of "operator<<", "operator()" or "operator bool" at the start of `text`, or 0.
size_t operator_length(std::string_view text) {
  constexpr std::string_view kKeyword = "operator";
  if (!text.starts_with(kKeyword) || text.size() == kKeyword.size()) return 0;
  const std::string_view rest = text.substr(kKeyword.size());
  if (rest.starts_with("()") || rest.starts_with("[]")) return kKeyword.size() + 2;
  if (rest.starts_with(' ')) return std::min(text.find_first_of("(<"), text.size());
  const size_t signs = std::min(rest.find_first_not_of("+-*/%^&|~!=<>,"), rest.size());
  if (signs == 0) return 0;
  // In "operator+<int>" the last sign opens the template arguments.
  const bool opens = signs > 1 && rest[signs - 1] == '<' && signs < rest.size() &&
                     rest[signs] != '(' && rest[signs] != ' ';
  return kKeyword.size() + signs - (opens ? 1 : 0);
}

size_t qualifiers_length(std::string_view text) {
  constexpr std::array<std::string_view, 4> kQualifiers{" const", " volatile", " &&", " &"};
  size_t length = 0;
  for (const std::string_view qualifier : kQualifiers) {
    if (text.substr(length).starts_with(qualifier)) length += qualifier.size();
  }
  return length;
}

// Takes the next part of a demangled name from `rest`, and adds what is kept of it to `out`.
void shorten_next(std::string_view& rest, std::string& out) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  const bool at_word = out.empty() || out.back() == ':';
  size_t length = 1;
  if (rest.starts_with(kAnonymous)) {
    length = kAnonymous.size();
  } else if (at_word && operator_length(rest) > 0) {
    length = operator_length(rest);
    out += rest.substr(0, length);
    if (rest.substr(length).starts_with(" <")) ++length;
  } else if (rest[0] == '<') {
    length = group_length(rest);
    const std::string_view arguments = rest.substr(0, length);
    const bool plain = arguments.find_first_of("<({", 1) == std::string_view::npos;
    out += plain && length <= kLongestKeptArguments ? arguments : "<…>";
  } else if (rest[0] == '(') {
    length = group_length(rest);
    length += qualifiers_length(rest.substr(length));
  } else if (rest[0] == '[') {
    length = group_length(rest);
  } else if (rest[0] == '{') {
    length = group_length(rest);
    out += rest.starts_with("{lambda") ? "{lambda}" : rest.substr(0, length);
  } else if (rest[0] == ' ') {
    out.clear();  // What came before was the return type.
  } else {
    out += rest[0];
  }
  rest.remove_prefix(length);
}

}  // namespace

std::string demangle(std::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('.', 1));
  if (!symbol.starts_with("_Z")) return std::string(symbol);
  return run_demangler(std::string(symbol)).value_or(std::string(symbol));
}

std::vector<std::string_view> parameter_types(std::string_view demangled) {
  std::string_view list;
  while (!demangled.empty()) {
    const size_t length = contains("(<{[", demangled.substr(0, 1)) ? group_length(demangled) : 1;
    if (demangled[0] == '(' && length >= 2) list = demangled.substr(1, length - 2);
    demangled.remove_prefix(length);
  }
  std::vector<std::string_view> types;
  for (size_t at = 0; !list.empty();) {
    if (at >= list.size() || list[at] == ',') {
      types.push_back(trim(list.substr(0, at)));
      list.remove_prefix(std::min(at + 1, list.size()));
      at = 0;
    } else {
      at += contains("(<{[", list.substr(at, 1)) ? group_length(list.substr(at)) : 1;
    }
  }
  return types;
}

std::string short_name(std::string_view demangled) {
  if (demangled.starts_with("_Z"))
    return demangle_leading_scopes(demangled).value_or(std::string(demangled));
  std::string out;
  for (std::string_view rest = demangled; !rest.empty();) shorten_next(rest, out);

  constexpr std::string_view kLambdaBody = "{lambda}::operator()";
  for (size_t at = out.find(kLambdaBody); at != std::string::npos; at = out.find(kLambdaBody)) {
    out.replace(at, kLambdaBody.size(), "{lambda}");
  }
  return out.empty() ? std::string(demangled) : out;
}

}  // namespace pyext
