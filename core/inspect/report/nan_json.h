#pragma once

#include <string>

#include "inspect/nans/report.h"

namespace pyext {

// One line. docs/nan.md describes it.
std::string nans_as_json(const nans::Report& report);

}  // namespace pyext
