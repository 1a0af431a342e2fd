#pragma once

#include <string>

#include "inspect/tensor/reader.h"

namespace pyext::numpy {

// Saves any array for numpy.load. A type that NumPy lacks is widened to float32 or complex64, which
// loses nothing. Writes the file whole or not at all, and returns a line that says what is in it.
std::string save_npy(Memory& memory, const tensor::View& view, const std::string& path,
                     const tensor::Progress& progress);

}  // namespace pyext::numpy
