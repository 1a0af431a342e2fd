#pragma once

#include <string_view>

#include "packs/command.h"
#include "packs/context.h"

// Output that several commands share.
namespace pyext {

// Escapes what a terminal would act on, so the line may hold the target's text.
void print_line(const Context& context, std::string_view line);

// Prints the array that the operands name, as print-tensor does with no option.
void print_array(Context& context, const Arguments& arguments);

// Prints the C or C++ value that the operands name, as its pretty-printer does.
void print_native(Context& context, const Arguments& arguments);

}  // namespace pyext
