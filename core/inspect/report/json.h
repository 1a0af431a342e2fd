#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "support/interrupt.h"

// What the JSON reports share.
namespace pyext::json {

using Json = nlohmann::ordered_json;

inline Json or_null(std::string_view text) {
  return text.empty() ? Json() : Json(text);
}

inline Json or_null(int number) {
  return number == 0 ? Json() : Json(number);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// Adds a key to the object that `out` ends with. An array can have a million items, so they are
// joined as text instead of held as a tree.
template <class Items, class Write>
void add_array(std::string& out, std::string_view key, const Items& items, Write write) {
  out.back() = ',';
  out.append("\"").append(key).append("\":[");
  for (const auto& item : items) {
    check_interrupt();
    if (out.back() != '[') out += ',';
    write(out, item);
  }
  out += "]}";
}

}  // namespace pyext::json
