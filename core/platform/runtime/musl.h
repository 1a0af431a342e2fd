#pragma once

#include "platform/runtime/c_runtime.h"

// musl, the C library of Alpine. It describes none of its structures to debuggers.
namespace pyext::musl {

// Whether a file of this name can only be musl, which is one library and its own loader.
bool is_own_file(std::string_view name);

std::unique_ptr<CRuntime> make_runtime();

}  // namespace pyext::musl
