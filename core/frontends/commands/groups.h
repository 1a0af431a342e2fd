#pragma once

#include <vector>

#include "control/evaluation.h"
#include "packs/command.h"

// The commands that belong to no pack.
namespace pyext {

// py-native-bt and py-bt.
std::vector<Command> stack_commands();
// py-up, py-down, py-frame and py-list.
std::vector<Command> frame_commands();
// py-locals and py-print.
std::vector<Command> variable_commands();
// print-tensor.
std::vector<Command> tensor_commands();
// py-memory.
std::vector<Command> memory_commands();
// watch-tensor and break-if.
std::vector<Command> tensor_stop_commands();
// break-on-load, break-why and symbols.
std::vector<Command> breakpoint_commands();
// py-break, py-step, py-next, py-finish and step-native.
std::vector<Command> stepping_commands();
// py-eval and break-on-raise.
std::vector<Command> python_stop_commands();

// Lets the packs add what only a debugger can see, such as the frames on a GPU.
void extend_backtrace(Context& context, ProcessStacks& stacks, Detail detail,
                      std::optional<size_t> locals_length);
// The time limit in the arguments of py-eval; 0 for none.
double evaluation_seconds(const Arguments& arguments);
// As py-eval does. The debugger must then resume the program.
void begin_evaluation(Context& context, const control::Evaluation::Request& request);

inline constexpr Option kLengthOption{"length", 'n', "N", "Cut each value after N characters."};

// The value of that option, or `usual`. Throws an Error if it is no length.
size_t length_option(const Arguments& arguments, size_t usual);

}  // namespace pyext
