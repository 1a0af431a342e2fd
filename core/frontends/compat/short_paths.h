#pragma once

#include "frontends/compat/trace.h"
#include "inspect/target/target_files.h"

namespace pyext::compat {

// Gives each frame a short path, which starts at the file's outermost package: torch/nn/module.py.
// Outside a package that is the file's name.
void shorten_paths(ProcessTrace& process, TargetFiles& files);

// Makes each frame's short path its whole path.
void keep_full_paths(ProcessTrace& process);

}  // namespace pyext::compat
