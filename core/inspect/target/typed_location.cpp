#include "inspect/target/typed_location.h"

#include <algorithm>
#include <array>
#include <optional>

#include "support/text.h"

namespace pyext {
namespace {

constexpr std::string_view kIf = " if ";

std::string_view without_quotes(std::string_view text) {
  text = trim(text);
  return unquoted(text).value_or(text);
}

std::optional<int> line_number(std::string_view text) {
  const auto number = parse_unsigned(without_quotes(text));
  return number && *number < INT32_MAX ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

// The position of `part`, not counting what is quoted. A quote opens only at the start of a word.
size_t find_unquoted(std::string_view text, std::string_view part, size_t from = 0) {
  for (size_t at = from; at < text.size(); ++at) {
    if (text.substr(at).starts_with(part)) return at;
    const bool opens = (text[at] == '"' || text[at] == '\'') && (at == 0 || text[at - 1] == ' ');
    const size_t close = opens ? text.find(text[at], at + 1) : std::string_view::npos;
    if (close != std::string_view::npos) at = close;
  }
  return std::string_view::npos;
}

// gdb accepts any start of an option's name, and prints a value with spaces without quotes.
size_t next_option(std::string_view text) {
  constexpr auto kOptions = std::to_array<std::string_view>(
      {"-source", "-line", "-label", "-function", "-qualified", "-force-condition"});
  size_t at = find_unquoted(text, " -");
  for (; at != std::string_view::npos; at = find_unquoted(text, " -", at + 1)) {
    std::string_view rest = text.substr(at);
    const std::string_view word = take_word(rest);
    const auto is_meant = [&](std::string_view option) { return option.starts_with(word); };
    if (word.size() > 1 && std::ranges::any_of(kOptions, is_meant)) break;
  }
  return std::min(at, text.size());
}

void split_plain(std::string_view text, TypedLocation& location) {
  // A path may have colons of its own, and a function's name has them in pairs.
  size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || !line_number(text.substr(colon + 1))) {
    colon = text.find(':');
    while (colon != std::string_view::npos && text.substr(colon).starts_with("::"))
      colon = text.find(':', colon + 2);
  }
  if (colon != std::string_view::npos && !contains(text.substr(0, colon), "[abi")) {
    location.file = without_quotes(text.substr(0, colon));
    text.remove_prefix(colon + 1);
  }
  if (const auto line = line_number(text)) {
    location.line = *line;
  } else {
    location.function = without_quotes(text);
  }
}

void split_explicit(std::string_view text, TypedLocation& location) {
  while (!text.empty()) {
    const std::string_view option = take_word(text);
    const size_t end = next_option(text);
    const std::string_view value = without_quotes(text.substr(0, end));
    text.remove_prefix(end);
    if (option.starts_with("-s")) {
      location.file = value;
    } else if (option.starts_with("-li")) {
      location.line = line_number(value).value_or(0);
    } else if (option.starts_with("-q")) {
      if (!value.empty()) split_plain(value, location);
    } else if (option == "-f" || option.starts_with("-fu")) {
      location.function = value;
    }
  }
}

}  // namespace

TypedLocation TypedLocation::parse(std::string_view text) {
  TypedLocation location{std::string(text)};
  text = trim(text);
  // The quotes may be around the condition too.
  if (const auto inner = unquoted(text); inner && !contains(*inner, text.substr(0, 1))) {
    const size_t at = inner->find(kIf);
    if (at != std::string_view::npos && contains(inner->substr(0, at), ":")) text = *inner;
  }
  if (const size_t at = find_unquoted(text, kIf); at != std::string_view::npos) {
    location.condition = trim(text.substr(at + kIf.size()));
    text = trim(text.substr(0, at));
  }
  if (const auto inner = unquoted(text); inner && !contains(*inner, text.substr(0, 1)))
    text = *inner;
  (text.starts_with('-') ? split_explicit : split_plain)(text, location);
  return location;
}

}  // namespace pyext
