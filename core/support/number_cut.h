#pragma once

#include <string>
#include <string_view>

namespace pyext {

// As shortened(), but a number that would be cut is left out whole: 1.25e-30 must not read 1.25….
// If the text is one number, it is kept whole.
std::string shortened_between_numbers(std::string_view text, size_t limit);

}  // namespace pyext
