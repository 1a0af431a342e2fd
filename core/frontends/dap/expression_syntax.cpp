#include "frontends/dap/expression_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "support/text.h"

namespace pyext::dap {
namespace {

size_t name_length(std::string_view text) {
  return static_cast<size_t>(std::ranges::find_if_not(text, is_name_character) - text.begin());
}

size_t head_length(std::string_view text) {
  if (text.starts_with('(')) return bracketed_length(text);
  size_t length = name_length(text);
  if (!is_identifier(text.substr(0, length))) return 0;
  while (text.substr(length).starts_with("::")) length += 2 + name_length(text.substr(length + 2));
  return length;
}

}  // namespace

bool is_name_character(char character) {
  const auto byte = static_cast<unsigned char>(character);
  return std::isalnum(byte) != 0 || byte == '_' || byte >= 0x80;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         name_length(text) == text.size();
}

std::optional<Chain> parse_chain(std::string_view expression) {
  size_t at = head_length(expression);
  if (at == 0) return std::nullopt;
  Chain chain{std::string(expression.substr(0, at))};
  while (at < expression.size()) {
    const std::string_view rest = expression.substr(at);
    size_t mark = rest.starts_with('.') ? 1 : 0;
    if (rest.starts_with("->")) mark = 2;
    if (mark == 0 && !rest.starts_with('[')) return std::nullopt;
    const size_t length = mark > 0 ? name_length(rest.substr(mark)) : bracketed_length(rest);
    if (length == 0) return std::nullopt;
    at += mark + length;
    const std::string_view text =
        mark > 0 ? rest.substr(mark, length) : trim(rest.substr(1, length - 2));
    chain.links.push_back({mark > 0, std::string(text), at});
  }
  return chain;
}

std::string as_operand(const std::string& expression) {
  return parse_chain(expression) ? expression : "(" + expression + ")";
}

std::string_view last_chain(std::string_view text) {
  constexpr size_t kLongestChain = 500;
  for (size_t start = text.size() - std::min(text.size(), kLongestChain); start < text.size();
       ++start) {
    const std::string_view before = text.substr(0, start);
    const bool continues =
        start > 0 && (is_name_character(before.back()) ||
                      contains(".)]", before.substr(start - 1)) || before.ends_with("->"));
    if (!continues && parse_chain(text.substr(start))) return text.substr(start);
  }
  return {};
}

std::string item_of_copy(const std::string& iterable, uint64_t position) {
  return fmt::format("[*{}][{}]", iterable, position);
}

bool is_item_of_copy(std::string_view expression) {
  if (!expression.starts_with("[*")) return false;
  expression.remove_prefix(bracketed_length(expression));
  return expression.starts_with('[') && bracketed_length(expression) == expression.size();
}

std::string dedented(std::string_view source) {
  const std::vector<std::string_view> lines = split(source, '\n');
  size_t shared = source.size();
  for (const std::string_view line : lines) {
    if (!trim(line).empty()) shared = std::min(shared, line.find_first_not_of(" \t"));
  }
  std::string text;
  for (const std::string_view line : lines)
    text.append(line.substr(std::min(shared, line.size()))).push_back('\n');
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

}  // namespace pyext::dap
