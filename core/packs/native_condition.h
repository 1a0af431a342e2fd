#pragma once

#include <optional>
#include <string>

#include "inspect/tensor/properties.h"
#include "packs/context.h"

namespace pyext {

// Evaluates a condition (inspect/values/condition.h) for a thread at a native breakpoint. A name in
// it is `_` for the subject, or else arg0 and so on, a C++ expression or a Python variable, in that
// order. The debugger may not have stopped the other threads, so they are left alone.
tensor::Property evaluate_condition(Context& context, const std::string& condition,
                                    const std::optional<NativeValue>& subject);

}  // namespace pyext
