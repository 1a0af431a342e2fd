#pragma once

#include <optional>
#include <string>

#include "inspect/report/paths.h"
#include "inspect/report/style.h"
#include "inspect/stack/stack.h"

namespace pyext::torch::distributed {

// What `collectives` prints of a role that has a state. `now` is in seconds since 1970; without it,
// operations have their time of day in place of their age.
std::string collectives_as_text(const JobRole& role, std::optional<double> now,
                                const ShortPaths& paths, const Style& style);

}  // namespace pyext::torch::distributed
