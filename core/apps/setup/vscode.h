#pragma once

#include <string>
#include <string_view>

#include "apps/setup/setup.h"

namespace pyext {

// The text of a launch.json with `configuration` as its first, and all else kept byte for byte; or
// `before` if it has one of that name. Throws an Error if it is no launch.json.
std::string with_launch_configuration(std::string_view before, std::string_view name,
                                      std::string_view configuration);

// `pyext setup --vscode`: installs the extension, and adds to the working directory's launch.json.
void set_up_vscode(const std::string& share, const LinePrinter& print);

}  // namespace pyext
