#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// Valid UTF-8 that cannot steer a terminal: control characters, direction overrides and invalid
// bytes become escapes such as \x1b. All text from the target passes through here.
std::string printable(std::string_view text);

// At most `limit` characters of UTF-8, and "…" if there were more.
std::string shortened(std::string_view text, size_t limit);

std::string_view trim(std::string_view text);
// Keeps empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);
// Removes the first word, and the spaces before it, from `text` and returns it.
std::string_view take_word(std::string_view& text);
// The whole of `text` as a number. With base 16, "0x" may come first.
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 10);

std::optional<int64_t> parse_signed(std::string_view text);

bool contains(std::string_view text, std::string_view part);
// Whether `pattern`, in which * and ? are wild, is a part of the text.
bool has_pattern(const std::string& text, const std::string& pattern);
bool starts_with_any(std::string_view text, std::span<const std::string_view> prefixes);

// The length of the brackets or quotes that open `text`, with all inside them; 0 if they never
// close.
size_t bracketed_length(std::string_view text);

// What is between the quotes of "text" or 'text'; nothing if it has none.
std::optional<std::string_view> unquoted(std::string_view text);

// 80000 gives "80,000".
std::string with_commas(uint64_t number);
// "1 frame", "2 frames".
std::string count_of(uint64_t number, std::string_view noun);
// "a", "a and b", "a, b and c".
std::string list_of(const std::vector<std::string>& items);
// The same with at most `most` parts, of which the last may be "7 more".
std::string list_some(std::vector<std::string> items, size_t most);

// A number of bytes, which may end in K, M, G or T, as in "500M", "1.5GB" or "2 GiB".
std::optional<uint64_t> parse_size(std::string_view text);

}  // namespace pyext
