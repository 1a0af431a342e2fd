#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <type_traits>

#include "support/error.h"
#include "support/text.h"

namespace pyext::dap {

using Json = nlohmann::json;

// An argument of a request. Nothing if it is absent or null. Throws an Error if its type is wrong.
template <class T>
std::optional<T> optional_argument(const Json& arguments, const char* name) {
  const auto found = arguments.find(name);
  if (found == arguments.end() || found->is_null()) return std::nullopt;
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    if (!found->is_number_integer() || !std::in_range<T>(found->get<int64_t>()))
      throw Error("\"{}\" must be a whole number within its range.", name);
  }
  try {
    return found->get<T>();
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    throw Error("\"{}\" has the wrong type: {}.", name, why.substr(why.find(' ') + 1));
  }
}

template <class T>
T argument(const Json& arguments, const char* name) {
  if (auto found = optional_argument<T>(arguments, name)) return std::move(*found);
  throw Error("the request lacks \"{}\".", name);
}

// The target's text, for a field that may have several lines.
inline std::string printable_lines(std::string_view text) {
  std::string lines;
  for (const std::string_view line : split(text, '\n')) lines += printable(line) + "\n";
  return lines.substr(0, lines.find_last_not_of(" \n") + 1);
}

}  // namespace pyext::dap
