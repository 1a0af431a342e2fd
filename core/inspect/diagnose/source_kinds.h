#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/builds/backend.h"

// What the name of a source file says about it, with the help of the packs.
namespace pyext::diagnose {

// Null for C and C++.
const builds::Language* language_of(std::string_view path);
// Null unless a compiler turns the file into C or C++.
const builds::Translation* translation_of(std::string_view path);

bool is_source_name(std::string_view path);
// Whether it is compiled only as a part of other files.
bool is_header_name(std::string_view path);

// The base names under which a library's symbol table may list the source.
std::vector<std::string> compiled_names(std::string_view path);

}  // namespace pyext::diagnose
