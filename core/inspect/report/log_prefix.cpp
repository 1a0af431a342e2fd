#include "inspect/report/log_prefix.h"

#include <algorithm>

namespace pyext {
namespace {

constexpr char kTimeMark = '\1';

size_t count_leading(std::string_view text, char lowest, char highest) {
  const auto outside = [&](char c) { return c < lowest || c > highest; };
  return static_cast<size_t>(std::ranges::find_if(text, outside) - text.begin());
}

// The length of the "12:00:01,123" or "1712345678.123" that starts `text`, or else 0.
size_t time_length(std::string_view text) {
  size_t length = count_leading(text, '0', '9');
  const auto take = [&](std::string_view separators, size_t fewest_digits) {
    if (length == 0 || length == text.size() || separators.find(text[length]) == std::string::npos)
      return false;
    const size_t digits = count_leading(text.substr(length + 1), '0', '9');
    if (digits >= fewest_digits) length += 1 + digits;
    return digits >= fewest_digits;
  };
  const bool has_minutes = take(":", 2);
  if (has_minutes) take(":", 2);
  if (!has_minutes) return take(".", 3) && !take(".", 1) ? length : 0;  // not an IP address
  take(".,", 1);
  return length;
}

}  // namespace

LogPrefix::LogPrefix(std::string_view line) {
  line = line.substr(0, kLongest);
  ends_.reserve(line.size());
  for (size_t at = 0; at < line.size();) {
    const bool in_address =
        at > 0 && (line[at - 1] == '.' || count_leading(line.substr(at - 1, 1), '0', '9') > 0);
    const size_t time = in_address ? 0 : time_length(line.substr(at));
    char c = line[at] == '\t' ? ' ' : line[at];
    if (time > 0) c = kTimeMark;
    at += std::max<size_t>(time, 1);
    if (c == ' ' && (key_.empty() || key_.back() == ' ')) continue;
    // Kubernetes marks each part of a long line with P, and the last with F.
    if (c == 'F' && (key_.ends_with(" stdout ") || key_.ends_with(" stderr "))) c = 'P';
    key_ += c;
    ends_.push_back(at);
  }
}

// By ECMA-48, a code is ESC, perhaps "[" and parameters, intermediate characters, and a final one.
std::string without_terminal_codes(std::string_view text) {
  std::string plain;
  for (size_t at = text.find('\x1b'); at != std::string_view::npos; at = text.find('\x1b')) {
    plain += text.substr(0, at);
    text.remove_prefix(at + 1);
    const bool has_parameters = text.starts_with('[');
    if (has_parameters) text.remove_prefix(1);
    text.remove_prefix(count_leading(text, ' ', has_parameters ? '?' : '/'));
    text.remove_prefix(count_leading(text.substr(0, 1), '0', '~'));
  }
  return plain.append(text);
}

}  // namespace pyext
