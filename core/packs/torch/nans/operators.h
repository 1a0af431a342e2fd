#pragma once

#include <string_view>

#include "inspect/nans/guide.h"

// What pyext knows about torch's own operators. Each function takes the name of a generated node,
// such as "AddBackward0". A name that is missing here only makes a span wider.
namespace pyext::torch {

nans::Traits traits_of(std::string_view node);
// Whether the one output that it saves is its result.
bool saves_its_result(std::string_view node);
// Whether it has saved a tensor whatever its arguments were, until backward frees that.
bool always_saves(std::string_view node);
// Whether the outputs that it saves include scratch memory, parts of which it never writes.
bool saves_scratch_memory(std::string_view node);
// Whether it takes running statistics, which the graph does not record. In training it writes to
// them, without counting that as a write, and otherwise it computes with them.
bool has_running_statistics(std::string_view node);

}  // namespace pyext::torch
