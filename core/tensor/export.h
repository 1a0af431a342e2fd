#pragma once

#include <string>

#include "tensor/reader.h"

// Each writes its file whole or not at all, and returns a line that says what is in it.
namespace pyext::tensor {

// A type that NumPy lacks is widened to float32 or complex64, which loses nothing.
std::string save_npy(Memory& memory, const View& view, const std::string& path,
                     const Progress& progress);

// A heat map of a matrix, or a picture of three colour channels, first or last.
std::string save_png(Memory& memory, const View& view, const std::string& path,
                     const Progress& progress);

}  // namespace pyext::tensor
