#pragma once

#include <functional>
#include <optional>
#include <string>

#include "inspect/cpython/types.h"

// The repr of the standard library's dates, paths and files. Each function returns nothing for an
// object of another type, and throws ReadError for one that is damaged.
namespace pyext::cpython {

// Gives the repr of a part of the object, such as a time zone.
using InnerText = std::function<std::string(Object)>;

std::optional<std::string> date_text(Types& types, Object object, const InnerText& inner);
std::optional<std::string> path_text(Types& types, Object object);
std::optional<std::string> file_text(Types& types, Object object, const InnerText& inner);

inline std::optional<std::string> library_text(Types& types, Object object,
                                               const InnerText& inner) {
  if (auto text = date_text(types, object, inner)) return text;
  if (auto text = file_text(types, object, inner)) return text;
  return path_text(types, object);
}

}  // namespace pyext::cpython
