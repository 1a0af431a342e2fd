#pragma once

#include <optional>
#include <string>

#include "inspect/report/json.h"
#include "support/error.h"
#include "support/log.h"
#include "support/text.h"

// Reads the keys of a saved report. A missing key counts as null. Each function throws an Error
// that names the key if its value does not fit.
namespace pyext::json {

// Null if the key is missing, or its value is null.
inline const Json* find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

[[noreturn]] inline void reject(const Json& object, const char* key) {
  const Json* value = find(object, key);
  if (!value) throw Error("\"{}\" is missing", key);
  throw Error("\"{}\" cannot be {}", key, shortened(json::dump(*value), 40));
}

template <class T>
std::optional<T> get(const Json& object, const char* key) {
  const Json* value = find(object, key);
  if (!value) return std::nullopt;
  try {
    return value->get<T>();
  } catch (const Json::exception& error) {
    log::debug("rejected the value of '{}': {}", key, error.what());
    reject(object, key);
  }
}

template <class T>
T required(const Json& object, const char* key) {
  std::optional<T> value = get<T>(object, key);
  if (!value) reject(object, key);
  return std::move(*value);
}

inline const Json& array_at(const Json& object, const char* key) {
  const Json* array = find(object, key);
  if (!array || !array->is_array()) reject(object, key);
  return *array;
}

inline std::string text_at(const Json& object, const char* key) {
  return get<std::string>(object, key).value_or("");
}

inline bool flag_at(const Json& object, const char* key) {
  return get<bool>(object, key).value_or(false);
}

}  // namespace pyext::json
