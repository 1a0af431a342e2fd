#pragma once

#include <string>
#include <string_view>

// What names.h needs to know about Rust.
namespace pyext {

// The symbol without any suffix of the optimiser, if it is in one of Rust's two manglings.
// Otherwise empty.
std::string_view mangled_rust_name(std::string_view symbol);

// Whether a demangled name has a part that no C++ name has. The others can be shortened as C++.
bool has_rust_syntax(std::string_view demangled);

// "<a::List<u8> as b::c::Read>::read::<d::Plain>" gives "<a::List<…> as Read>::read<…>".
std::string short_rust_name(std::string_view demangled);

}  // namespace pyext
