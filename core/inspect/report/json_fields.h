#pragma once

#include <optional>
#include <string>

#include "inspect/report/json_tree.h"
#include "support/error.h"
#include "support/text.h"

// Reads the keys of a saved report. A missing key counts as null. Each function throws an Error
// that names the key if its value does not fit.
namespace pyext::json {

// Null if the key is missing, or its value is null.
inline const Node* find(const Node& object, std::string_view key) {
  const Node* value = object.member(key);
  return value && !value->is_null() ? value : nullptr;
}

[[noreturn]] inline void reject(const Node& object, std::string_view key) {
  const Node* value = find(object, key);
  if (!value) throw Error("\"{}\" is missing", key);
  throw Error("\"{}\" cannot be {}", key, shortened(value->dump(), 40));
}

template <class T>
std::optional<T> get(const Node& object, std::string_view key) {
  const Node* value = find(object, key);
  if (!value) return std::nullopt;
  std::optional<T> result = value->as<T>();
  if (!result) reject(object, key);
  return result;
}

template <class T>
T required(const Node& object, std::string_view key) {
  std::optional<T> value = get<T>(object, key);
  if (!value) reject(object, key);
  return std::move(*value);
}

template <class T>
std::vector<T> list_at(const Node& object, std::string_view key) {
  return get<std::vector<T>>(object, key).value_or(std::vector<T>());
}

inline const Node& array_at(const Node& object, std::string_view key) {
  const Node* array = find(object, key);
  if (!array || !array->is_array()) reject(object, key);
  return *array;
}

// Null if there is none.
inline const Node* object_at(const Node& object, std::string_view key) {
  const Node* value = find(object, key);
  if (value && !value->is_object()) reject(object, key);
  return value;
}

inline std::string text_at(const Node& object, std::string_view key) {
  return get<std::string>(object, key).value_or("");
}

inline bool flag_at(const Node& object, std::string_view key) {
  return get<bool>(object, key).value_or(false);
}

}  // namespace pyext::json
