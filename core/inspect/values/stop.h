#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "inspect/stack/merge.h"
#include "inspect/symbols/process.h"
#include "inspect/values/value.h"
#include "inspect/values/values.h"

namespace pyext {

// One moment of a Program: see program.h. It reads nothing until it is asked.
class Stop {
 public:
  explicit Stop(Process& process);

  Process& process() { return process_; }
  const cpython::Installation& installation();
  // The readers of Python's and the packs' objects, which remember what they read at this stop.
  Values& values();

  // With a `locals_length`, Python frames get the text of their variables.
  ProcessStacks read_stacks(const StackRequest& request, std::optional<size_t> locals_length = {});

  // Whether the frame was read at another stop, or comes from a saved report.
  bool is_stale(const Frame& frame) const { return frame.stop != number_; }
  // What a Python frame's variables are read from. Throws a StaleError if the frame is stale.
  const cpython::Frame& python_frame(const Frame& frame) const;
  // A native frame has none. Throws a StaleError, or a ReadError if the frame is damaged.
  std::vector<NamedValue> variables(const Frame& frame);

 private:
  Process& process_;
  uint64_t number_;  // that no other Stop has
  std::optional<cpython::Installation> installation_;
  std::shared_ptr<Values> values_;
};

}  // namespace pyext
