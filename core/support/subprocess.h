#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

struct ProgramResult {
  bool succeeded = false;
  std::string output;  // standard output and standard error together
};

// Runs a program, with no shell and no input, and kills it if it takes longer than `timeout`, or
// on Ctrl-C.
ProgramResult run_program(const std::vector<std::string>& arguments, std::chrono::seconds timeout);

// Call this before starting a child. A program can inherit an ignored SIGCHLD, and the kernel then
// discards the exit status of its children. This gives the signal its default action.
void keep_child_statuses();

// Waits for a child to end. One whose status is lost counts as failed.
bool child_succeeds(int pid);

// Becomes another program, for which SIGCHLD is ignored if it was for pyext. Throws an Error if it
// cannot.
[[noreturn]] void replace_process(std::vector<std::string> arguments);

// The directories of PATH, in order.
std::vector<std::string> search_path();
std::optional<std::string> find_program(std::string_view name);

}  // namespace pyext
