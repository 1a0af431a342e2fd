#pragma once

#include <string>
#include <vector>

#include "inspect/report/style.h"
#include "inspect/values/stop.h"
#include "packs/pack.h"

// `pyext doctor`.
namespace pyext::doctor {

// Of this machine, and of the process if there is one.
Checks examine(Stop* stop);

std::string as_text(const Checks& checks, const Style& style);

}  // namespace pyext::doctor
