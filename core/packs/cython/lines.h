#pragma once

#include "inspect/builds/backend.h"
#include "inspect/cpython/source.h"
#include "inspect/stack/stack.h"

namespace pyext::cython {

// The place in the user's file that a comment of the generated file names.
struct Marker {
  std::string_view file;
  size_t line = 0;
};
std::optional<Marker> parse_marker(std::string_view line);

// Leads a site in the C or C++ file that Cython has generated to its line of the .pyx file. That
// needs the generated file.
void find_original_line(Site& site, cpython::Sources& sources);

// The other way: see builds::Translation.
builds::GeneratedLines generated_lines(std::string_view text, const std::string& source, int line);

}  // namespace pyext::cython
