#pragma once

#include <optional>
#include <string>
#include <string_view>

// Unicode, through utf8proc.
namespace pyext {

struct DecodedCharacter {
  char32_t code_point;
  size_t length;  // in bytes
};

// The first character of `text`, which must not be empty. Nothing if it is not valid UTF-8.
std::optional<DecodedCharacter> decode_utf8(std::string_view text);

bool is_valid_utf8(std::string_view text);

// `code_point` must be at most U+10FFFF. A surrogate is encoded like any other.
void append_utf8(std::string& out, char32_t code_point);

// False for spaces, for control and format characters, and for private and unassigned ones.
bool is_visible(char32_t code_point);

// True for control characters, line separators, and what changes the direction of text.
bool steers_terminal(char32_t code_point);

}  // namespace pyext
