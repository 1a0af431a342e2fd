#pragma once

#include <string>

#include "inspect/tensor/reader.h"

namespace pyext::tensor {

// A heat map of a matrix, or a picture of three colour channels, first or last. Writes the
// file whole or not at all, and returns a line that says what is in it.
std::string save_png(Memory& memory, const View& view, const std::string& path,
                     const Progress& progress);

}  // namespace pyext::tensor
