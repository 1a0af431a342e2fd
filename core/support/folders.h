#pragma once

#include <string>

namespace pyext {

// share/pyext of the tree that this library was loaded from.
std::string share_folder();

// Where pyext keeps what it has learned for this user: $XDG_DATA_HOME/pyext. It need not exist.
std::string data_folder();

}  // namespace pyext
