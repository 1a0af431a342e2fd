#pragma once

#include <string>

#include "support/blocks.h"

// Text in other encodings than UTF-8, through iconv.
namespace pyext {

// Throws an Error if the system does not know the encoding, or the text is not valid in it.
std::string as_utf8(std::string text, const std::string& encoding);

// The stream in UTF-8. It is converted if it starts with the byte order mark of UTF-16 or UTF-32,
// as what PowerShell redirects does. The result throws an Error where such text is not valid.
ReadBlock as_utf8(ReadBlock stream);

}  // namespace pyext
