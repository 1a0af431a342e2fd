#pragma once

#include "inspect/stack/merge.h"

namespace pyext {

// The report that was made as a snapshot was taken. Its diagnosis is not made again, since that
// rests on much that only the live machine could tell.
struct SavedReport {
  ProcessStacks stacks;
  std::optional<size_t> locals_length;       // nothing if its frames have no variables
  std::vector<std::string> diagnosis_notes;  // those of its notes that are not about the stacks
  // Why the snapshot has only this report and no memory, to follow "as". Empty if it has memory.
  std::string why_no_memory;
  bool has_all_lines = false;  // also those of the frames that are folded away
};

bool is_report_only(Target& target);
// Throws an Error that says why a snapshot has no memory.
void require_memory(Target& target);

// What read_stacks() gives for a snapshot with no memory.
ProcessStacks stacks_in_report(const SavedReport& report, const StackRequest& request);

// What diagnose::complete() does for a snapshot.
void add_saved_diagnosis(const SavedReport& report, ProcessStacks& stacks);

// Takes the variables from the Python frames.
void drop_variables(ProcessStacks& stacks);

// Visits the threads' stacks, the suspended ones, and those of their callers.
void for_each_frame(ProcessStacks& stacks, const std::function<void(Frame&)>& visit);

}  // namespace pyext
