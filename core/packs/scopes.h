#pragma once

#include "inspect/values/scopes.h"
#include "packs/context.h"

namespace pyext {

// The frames of all threads, as print-tensor sees them from the selected frame.
Scopes open_scopes(Context& context);

}  // namespace pyext
