#pragma once

#include <string>

#include "apps/setup/setup.h"

namespace pyext {

// Installs share/pyext/pyext.vsix in each VS Code, or editor built on it, that is on PATH or has a
// remote server in the home folder. Returns whether any has it now; if none has, prints the step
// that the user must take. Also notes where this pyext is, for the extension to find.
bool install_vscode_extension(const std::string& share, const LinePrinter& print);

}  // namespace pyext
