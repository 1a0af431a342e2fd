#pragma once

#include <string>

#include "inspect/tensor/reader.h"

namespace pyext::tensor {

// Whether the shape is that of a matrix, or has three colour channels, first or last. Dimensions of
// size 1 do not count.
bool has_picture_shape(const View& view);

struct Png {
  std::string content;
  std::string kind;        // "256 by 256 heat map"
  bool is_shrunk = false;  // so that each pixel is a mean
  std::string legend;      // "0 is dark blue, 1 is yellow, NaN magenta, Inf red"
};
// A heat map or an RGB picture. Throws an Error unless the view has elements and such a shape.
Png draw_png(Memory& memory, const View& view, const Progress& progress = {});

// Writes that to a file, whole or not at all, and returns a line that says what is in it.
std::string save_png(Memory& memory, const View& view, const std::string& path,
                     const Progress& progress);

}  // namespace pyext::tensor
