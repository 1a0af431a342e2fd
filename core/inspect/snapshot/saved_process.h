#pragma once

// A snapshot is a small file that stands in for processes and all their files.
//
// To take one, pyext runs its usual readers on a Recorder (recorder.h), which keeps the bytes that
// they read. What they work out from files is kept as Answers. A SavedTarget (saved_target.h) later
// gives the same readers the same bytes and answers. snapshot_file.h writes and reads the file.

#include <map>

#include "inspect/stack/saved_report.h"

namespace pyext::snapshot {

struct SavedThread {
  Thread thread;
  int own_id = 0;  // see Target::own_thread_id
  std::optional<Registers> registers;
  std::string problem;  // why it has none
};

struct SavedMemory {
  std::map<Address, std::string> pieces;  // by their start; they do not overlap
  std::vector<Address> absent_pages;      // sorted; pyext found no memory in these
};

// All that a snapshot has of one process, as plain data.
struct SavedProcess {
  SavedReport report;
  ProcessInfo info;
  const Architecture* architecture = &host_architecture();
  std::optional<Clocks> clocks;
  std::optional<Crash> crash;
  std::vector<SavedThread> threads;
  std::vector<Module> modules;
  std::map<Address, SavedLibrary> libraries;  // by the start of their modules
  Answers::Table answers;
  SavedMemory memory;
};

inline constexpr uint64_t kSavedPageSize = 4096;

}  // namespace pyext::snapshot
