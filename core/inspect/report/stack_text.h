#pragma once

#include <string>

#include "inspect/report/style.h"
#include "inspect/stack/collectives.h"
#include "inspect/stack/outline.h"

namespace pyext {

struct TextOptions {
  Style style;
  bool full = false;  // every frame of every thread, with addresses and whole paths
  bool process_heading = false;
  FoldChoices folding;
};

// That of the collective in which the process waits; null if it is not known.
const ProcessGroup* awaited_group(const JobRole& role);

// The same as text: `group 2 "mesh_tp" [2-3]`. Empty for the default group.
std::string process_group_text(const JobRole& role);

// "all_reduce #4", and outside the default group "all_reduce #1 of group 2 [2-3]".
std::string collective_text(const JobRole& role);

// "`python train.py`": without the folder of the program, and cut after `limit` characters.
std::string command_text(const ProcessStacks& process, size_t limit);

std::string findings_as_text(const std::vector<Finding>& findings, const Style& style);

// The merged stacks, below the findings.
std::string stacks_as_text(const ProcessStacks& process, const TextOptions& options);

// One frame of the first thread, by its position, with the number that the merged stack gives it.
std::string frame_as_text(const ProcessStacks& process, size_t position, const Style& style);

// The Python frames alone, in the form of a traceback.
std::string tracebacks_as_text(const ProcessStacks& process, TextOptions options);

}  // namespace pyext
