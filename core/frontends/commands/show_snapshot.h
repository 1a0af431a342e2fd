#pragma once

#include "frontends/commands/inspect.h"
#include "inspect/snapshot/snapshot_file.h"

namespace pyext {

// `pyext core` for a snapshot. Unless `pid` is 0, only that process is shown.
void show_snapshot(snapshot::Snapshot snapshot, int pid, InspectOptions options,
                   const Output& output, const Remark& remark);

}  // namespace pyext
