#pragma once

#include <string_view>

#include "inspect/symbols/binary.h"
#include "support/spelling.h"

// The names of functions, in symbols and in source text.
namespace pyext::diagnose {

// Offers each function by the last part of its name.
void suggest_functions(const Binary& binary, Suggestions& near);

// Whether C or C++ source seems to have the body of a function of that name.
bool defines_function(std::string_view source, std::string_view name);

}  // namespace pyext::diagnose
