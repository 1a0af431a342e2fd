#include "support/text.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "support/utf8.h"

namespace pyext {

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const auto decoded = decode_utf8(text);
    const size_t length = decoded ? decoded->length : 1;
    const uint32_t code = decoded ? decoded->code_point : static_cast<unsigned char>(text[0]);
    if (decoded && !steers_terminal(code)) {
      out += text.substr(0, length);
    } else {
      out += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
    text.remove_prefix(length);
  }
  return out;
}

std::string shortened(std::string_view text, size_t limit) {
  for (size_t at = 0; at < text.size(); ++at) {
    const bool starts_character = (static_cast<unsigned char>(text[at]) & 0xc0) != 0x80;
    if (starts_character && limit-- == 0) return std::string(text.substr(0, at)) + "…";
  }
  return std::string(text);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(" \t\n"));
  text.remove_prefix(word.size());
  return word;
}

std::optional<uint64_t> parse_unsigned(std::string_view text, int base) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  uint64_t value = 0;
  const char* end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

std::optional<int64_t> parse_signed(std::string_view text) {
  const bool negative = text.starts_with('-');
  const auto magnitude = parse_unsigned(text.substr(negative ? 1 : 0));
  if (!magnitude || *magnitude > INT64_MAX) return std::nullopt;
  return static_cast<int64_t>(*magnitude) * (negative ? -1 : 1);
}

// Many times faster than find() in a table of symbol names.
bool contains(std::string_view text, std::string_view part) {
  return part.empty() ||
         (!text.empty() && ::memmem(text.data(), text.size(), part.data(), part.size()) != nullptr);
}

bool starts_with_any(std::string_view text, std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

size_t bracketed_length(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"' || c == '\'') at = text.find(c, at + 1);
    if (at == std::string_view::npos) break;
    if (c == '[' || c == '(') ++depth;
    if (c == ']' || c == ')') --depth;
    if (depth <= 0) return at + 1;
  }
  return 0;
}

std::optional<std::string_view> unquoted(std::string_view text) {
  const bool quoted =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return quoted ? std::optional(text.substr(1, text.size() - 2)) : std::nullopt;
}

std::string with_commas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

std::string count_of(uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string list_some(std::vector<std::string> items, size_t most) {
  if (items.size() > most) {
    const size_t others = items.size() - (most - 1);
    items.resize(most - 1);
    items.push_back(with_commas(others) + " more");
  }
  return list_of(items);
}

std::string list_of(const std::vector<std::string>& items) {
  std::string out;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += i + 1 == items.size() ? " and " : ", ";
    out += items[i];
  }
  return out;
}

bool has_pattern(const std::string& text, const std::string& pattern) {
  return contains(text, pattern) || ::fnmatch(("*" + pattern + "*").c_str(), text.c_str(), 0) == 0;
}

std::optional<uint64_t> parse_size(std::string_view text) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  std::string unit(trim({end, text.end()}));
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  const size_t power =
      unit.empty() ? std::string_view::npos : std::string_view("KMGT").find(unit[0]);
  if (power != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(power + 1));
    unit.erase(0, unit.ends_with("IB") ? 2 : 1);
  }
  if (!unit.empty() && unit != "B") return std::nullopt;
  return number < 0x1p64 ? static_cast<uint64_t>(number) : UINT64_MAX;
}

}  // namespace pyext
