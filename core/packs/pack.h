#pragma once

// A pack holds all that pyext knows about one library or framework.
//
// It is a folder packs/NAME with one line in packs/registry.cmake. The folder defines one function,
// which fills in the fields that its library needs and leaves the others empty:
//
//   namespace pyext::NAME {
//   Pack make_pack() {
//     Pack pack;
//     pack.glue = {{"the example library", {"example::detail::"}, {}}};
//     return pack;
//   }
//   }
//
// The fields for stacks, values and diagnoses are in inspect/values/knowledge.h, because the code
// that uses them comes before this folder. docs/packs.md walks through an example.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "control/step_rules.h"
#include "inspect/values/knowledge.h"
#include "packs/command.h"
#include "packs/context.h"

namespace pyext {

// One line of `pyext doctor`.
struct Check {
  std::string fact;
  std::string remedy;  // empty if all is well
  std::string source;  // the manual's section that it rests on

  bool is_problem() const { return !remedy.empty(); }
};
using Checks = std::vector<Check>;

// Reads another thread with the options that the user has given for a backtrace.
using ReadThread = std::function<ProcessStacks(int tid)>;

struct Pack : Knowledge {
  // They work in every debugger. Those that only look also work after -x of `pyext dump` and
  // `core`.
  std::vector<Command> commands;
  // The names of those that a snapshot must be able to run. They are run as it is taken.
  std::vector<std::string_view> snapshot_commands;
  control::StepRules stepping;
  // Adds to what py-native-bt is about to print.
  void (*extend_backtrace)(Context&, ProcessStacks&, const ReadThread&) = nullptr;
  // For `pyext doctor`. The Stop is null if there is no process.
  void (*check_set_up)(Stop*, Checks&) = nullptr;
};

// For Knowledge::make_reader.
template <class Reader>
std::unique_ptr<ValueReader> new_reader(Values& values) {
  return std::make_unique<Reader>(values);
}

// Makes the packs known to the rest of the core. Each front end calls it before anything else.
void install_packs();

// In the order of the registry.
std::span<const Pack> all_packs();

}  // namespace pyext
