#pragma once

#include <cstdlib>
#include <string>

namespace pyext {

// A variable of pyext's own environment; empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// A debugger's prompt is no shell, so "~/x" arrives as it was typed.
inline std::string expand_home(const std::string& path) {
  return path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

}  // namespace pyext
