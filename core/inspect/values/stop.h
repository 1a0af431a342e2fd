#pragma once

#include <memory>
#include <optional>

#include "inspect/stack/merge.h"
#include "inspect/symbols/process.h"
#include "inspect/values/values.h"

namespace pyext {

// A target and what has been learned about it. Valid for one stop.
class Stop {
 public:
  Stop(Target& target, BinaryCache& cache) : process_(target, cache) {}

  Process& process() { return process_; }
  const cpython::Installation& installation();
  Values& values();

  // With a `locals_length`, Python frames get their variables.
  ProcessStacks read_stacks(const StackRequest& request, std::optional<size_t> locals_length = {});

 private:
  Process process_;
  std::optional<cpython::Installation> installation_;
  std::unique_ptr<Values> values_;
};

}  // namespace pyext
