#pragma once

#include "inspect/snapshot/saved_process.h"

namespace pyext::snapshot {

// The headers and answers of each library that has been opened, by its start.
std::map<Address, SavedLibrary> save_libraries(Libraries& libraries);

}  // namespace pyext::snapshot
