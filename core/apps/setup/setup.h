#pragma once

#include <functional>
#include <string>
#include <string_view>

// `pyext setup`. Each function reports line by line, goes on after a failure, and returns whether
// all went well. `share` is the installed share/pyext folder.
namespace pyext {

using LinePrinter = std::function<void(std::string_view)>;

// Adds the plugin to the init file of each debugger on PATH, and checks that it loads.
bool install_plugins(const std::string& share, const LinePrinter& print);

// Takes it out of every init file, whether or not its debugger is still installed.
bool remove_plugins(const LinePrinter& print);

// Changes nothing.
void print_load_lines(const std::string& share, const LinePrinter& print);

}  // namespace pyext
