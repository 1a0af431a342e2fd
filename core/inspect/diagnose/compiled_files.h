#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/binary.h"

namespace pyext::diagnose {

// The base names of the files that were compiled into it, with or without -g. None if it is
// stripped.
std::vector<std::string> compiled_files(const Binary& binary);

// For a file that a compiler generated from the user's file, the name of that file. Any other name
// stays.
std::string original_name(std::string_view name);

}  // namespace pyext::diagnose
