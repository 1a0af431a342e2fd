#pragma once

#include <dlfcn.h>

#include <string_view>

#include "support/error.h"

namespace pyext {

// Loads one of pyext's own plugins for good, and returns a function of it. A plugin wraps a
// `library` that is slow to load and seldom needed. The loader finds `file` beside the core,
// through the run path. Throws an Error if that fails.
template <class Function>
Function* load_plugin(const char* file, const char* function, std::string_view library) {
  void* plugin = ::dlopen(file, RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin ? ::dlsym(plugin, function) : nullptr;
  if (!entry)
    throw Error("cannot load {}: {}. Install it, or install pyext again.", library, ::dlerror());
  return reinterpret_cast<Function*>(entry);
}

}  // namespace pyext
