#pragma once

#include <optional>
#include <string_view>

namespace pyext {

struct DecodedCharacter {
  char32_t code_point;
  size_t length;  // in bytes
};

// The first character of `text`, which must not be empty. Nothing if it is not valid UTF-8.
std::optional<DecodedCharacter> decode_utf8(std::string_view text);

}  // namespace pyext
