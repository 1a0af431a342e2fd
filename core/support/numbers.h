#pragma once

#include <string>

namespace pyext {

// As Python writes a float: "1.0", "1e+16", "nan".
std::string float_repr(double value);
// The same for a number that has already been rounded to the digits that are wanted.
std::string float_repr(const std::string& digits);

// As Python writes a complex: "(1+2j)", "2j".
std::string complex_repr(double real, double imaginary);

}  // namespace pyext
