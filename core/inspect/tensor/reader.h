#pragma once

#include <functional>

#include "inspect/tensor/view.h"
#include "platform/memory/memory.h"

// Reads a view's elements, little-endian and with any conjugate or negative bit applied. Memory use
// does not grow with the view. All throw ReadError where its memory is missing.
namespace pyext::tensor {

// Elements that lie along one dimension, packed.
struct Run {
  Bytes elements;
  uint64_t position = 0;  // of the first, in row-major order
  uint64_t step = 1;      // from one's position to the next one's
};

// Is told now and then how many elements have been read, and of how many.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

// Whether it has values, and these are numbers or booleans. Strings and dates are not.
bool has_numbers(const View& view);
// Throws an Error that says why it has none.
void require_numbers(const View& view);

Address element_address(const View& view, uint64_t position);
// This and the two loops below give what is stored, also under a mask.
std::vector<std::byte> read_element(Memory& memory, const View& view, uint64_t position);
bool is_masked(Memory& memory, const View& view, uint64_t position);

// Visits each element once, in the order that is fastest to read.
void for_each_run(Memory& memory, const View& view, const std::function<void(const Run&)>& visit,
                  const Progress& progress = {});

// Visits the elements in row-major order, a few megabytes at a time.
void for_each_block(Memory& memory, const View& view, const std::function<void(Bytes)>& visit,
                    const Progress& progress = {});

// The same for a view with a mask, which has one byte for each element.
void for_each_masked_block(Memory& memory, const View& view,
                           const std::function<void(Bytes elements, Bytes mask)>& visit,
                           const Progress& progress = {});

// Of a view with a mask: visits the elements that are not masked, in row-major order.
void for_each_unmasked_run(Memory& memory, const View& view,
                           const std::function<void(const Run&)>& visit,
                           const Progress& progress = {});

}  // namespace pyext::tensor
