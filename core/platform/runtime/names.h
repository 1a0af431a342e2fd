#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// The C++ or Rust name of a symbol, without suffixes of the optimiser such as ".cold" or ".isra.0".
// Any other name, and one too long for the demangler, comes back as it is.
std::string demangle(std::string_view symbol);

// The types in the last parentheses of a demangled name.
std::vector<std::string_view> parameter_types(std::string_view demangled);

// A demangled name without its return type, parameters and long template arguments:
// "void ns::(anonymous namespace)::run<std::vector<int> >(int) const" gives "ns::run<…>". A name of
// Go stays as it is.
std::string short_name(std::string_view demangled);

}  // namespace pyext
