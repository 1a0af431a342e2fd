#pragma once

#include "apps/save/recording.h"
#include "inspect/snapshot/snapshot_file.h"

namespace pyext::save {

// Throws an Error if a snapshot could not be written there, or would replace a file that is no
// snapshot. That is checked first, so that no process is paused in vain.
void check_destination(const std::string& path);

// Creates the folder, for its owner alone, unless it exists. Throws an Error if it cannot be used.
void prepare_folder(const std::string& path);

// Leaves out the values if the options say so, and writes the file. In a folder, it gets a new name
// with the host, the first pid and the time. Returns a sentence that says where it is.
std::string store(snapshot::Snapshot snapshot, const SaveOptions& options);

}  // namespace pyext::save
