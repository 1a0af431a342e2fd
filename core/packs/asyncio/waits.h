#pragma once

#include <unordered_map>
#include <vector>

#include "packs/asyncio/task.h"

namespace pyext::asyncio {

// Says what each task waits for, from the future that blocks it and from asyncio's own frames at
// the inner end of its chain.
class Waits {
 public:
  Waits(cpython::Types& types, Futures& futures, const std::vector<Task>& all)
      : types_(types), python_(types.python()), futures_(futures), all_(all) {}

  // Fills in the task's `stack.awaited` and what goes with it. Throws ReadError.
  void explain(Task& task);

 private:
  struct KnownCall;
  static const KnownCall* known_call(const cpython::Code& code);
  const KnownCall* call_of(const cpython::Frame& frame);
  const cpython::Frame* telling_frame(const Task& task);
  void explain_call(const cpython::Frame& frame, Task& task);

  Object local(const cpython::Frame& frame, std::string_view name);
  std::vector<Object> items_of(Object collection);
  void add_pending(const std::vector<Object>& futures, Task& task);
  void add_lock_holder(Object lock, Task& task);
  void find_lock_holders();

  cpython::Types& types_;
  const cpython::Python& python_;
  Futures& futures_;
  const std::vector<Task>& all_;
  std::unordered_map<const cpython::Code*, const KnownCall*> calls_;
  std::optional<std::unordered_multimap<Address, const Task*>> holders_;  // by lock
  size_t futures_left_ = 1'000'000;  // in all collections together
};

}  // namespace pyext::asyncio
