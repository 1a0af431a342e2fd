#pragma once

#include "support/blocks.h"

namespace pyext {

// The stream in UTF-8. It is converted if it starts with the byte order mark of UTF-16 or UTF-32,
// as what PowerShell redirects does. The result throws an Error where such text is not valid.
ReadBlock as_utf8(ReadBlock stream);

}  // namespace pyext
