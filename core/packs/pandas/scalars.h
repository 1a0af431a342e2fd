#pragma once

#include <optional>
#include <string>

#include "inspect/cpython/types.h"

namespace pyext::pandas {

// The text of NA, NaT, a Timestamp or a Timedelta; nothing for any other object. Throws ReadError.
std::optional<std::string> scalar_text(cpython::Types& types, cpython::Object object,
                                       const cpython::Type& type);

// As pandas names a time zone: "UTC" or "Europe/Paris". For one of an unknown class, its repr.
std::string zone_name(cpython::Types& types, cpython::Object zone);

}  // namespace pyext::pandas
