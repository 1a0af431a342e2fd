#pragma once

#include <optional>

#include "apps/run/endings.h"
#include "inspect/stack/merge.h"
#include "inspect/symbols/binary.h"

namespace pyext::run {

struct DeathReading {
  bool runs_python = false;
  std::optional<ProcessStacks> report;  // nothing if the end is routine, or has explained itself
  std::optional<ProcessStacks> plain_exit;  // with a failing status, if it gets no report
};

// Reads a process whose threads stand at their exit. Every process passes through here, so it
// looks in steps of rising cost, and leaves at the first that shows an ordinary end.
DeathReading read_death(const Ending& ending, BinaryCache& binaries, Detail detail,
                        std::optional<size_t> locals_length);

}  // namespace pyext::run
