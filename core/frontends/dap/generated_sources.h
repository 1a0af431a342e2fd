#pragma once

#include <string>

#include "inspect/builds/backend.h"

// A debugger knows the lines of a translated language only if the build has asked for that. These
// functions go between the user's file and the generated one without it.
namespace pyext::dap {

struct GeneratedPlace {
  std::string file;
  builds::GeneratedLines
      code;  // has no lines unless a generated file beside `source` has that code
};

GeneratedPlace find_generated_place(const std::string& source, int line);

// For a site that a pack has led back to the user's file, which it names from the top of a package.
// Empty if no folder above the generated file has it.
std::string find_original_file(const std::string& file, const std::string& generated_file);

}  // namespace pyext::dap
