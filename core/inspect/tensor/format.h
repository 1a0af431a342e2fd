#pragma once

#include <string>
#include <utility>
#include <vector>

#include "inspect/tensor/view.h"
#include "platform/memory/memory.h"

namespace pyext::tensor {

// A view with more elements shows only so many at each end of each dimension.
inline constexpr uint64_t kMostShownWhole = 1000;
inline constexpr int64_t kEdge = 3;

// Whether its elements have a text. That of some, such as Python objects, is all that they have.
bool shows_elements(const View& view);
// The text of one of them, or the mark of a masked one. Throws ReadError.
std::string element_at(Memory& memory, const View& view, uint64_t position);

// One line, whose cost does not depend on the size of the view:
// "<Tensor [2, 3] float32 cpu requires_grad: 0.5, 1.0, …>".
std::string summary(Memory& memory, const View& view);

// The same without the values.
std::string heading(const View& view);

// The facts of the summary by name, for a debugger's tree of variables.
std::vector<std::pair<std::string, std::string>> properties(Memory& memory, const View& view);

// The elements in nested brackets, over several lines. Of a large view, only the edges.
std::string elements_text(Memory& memory, const View& view);

}  // namespace pyext::tensor
