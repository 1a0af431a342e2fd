#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "inspect/cpython/types.h"

namespace pyext::asyncio {

using cpython::Object;

// A future or a task. The members that it lacks are null.
struct Future {
  bool is_pending = false;
  Object loop;
  Object coroutine;
  Object waiter;  // the future that a task is blocked on
  Object name;
};

// Reads futures and tasks, whether they are written in C or in Python. Throws ReadError.
class Futures {
 public:
  explicit Futures(cpython::Types& types) : types_(types), python_(types.python()) {}

  // Nothing if the object is neither.
  std::optional<Future> read(Object object);
  std::string name_of(const Future& task);

  // Null for None too.
  Object attribute(Object object, std::string_view name);
  Object unless_none(Object object);

 private:
  struct NativeLayout {
    uint64_t state = 0;
    uint64_t waiter = 0;  // 0 for a future that is no task
  };
  std::optional<NativeLayout> layout_of(const cpython::Type& type);

  cpython::Types& types_;
  const cpython::Python& python_;
  std::unordered_map<Address, std::optional<NativeLayout>> layouts_;  // by type
};

}  // namespace pyext::asyncio
