#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/stack/capture.h"
#include "packs/asyncio/futures.h"

namespace pyext::asyncio {

// Finds what asyncio.all_tasks() and asyncio.get_running_loop() find, in one interpreter.
class Registry {
 public:
  struct ThreadOfPython {
    const CapturedThread* thread;
    Remote<cpython::ThreadState> state;
  };

  // `module` is asyncio.tasks. What cannot be read goes into `notes`.
  Registry(Process& process, cpython::Types& types, Futures& futures, Object module,
           Remote<cpython::InterpreterState> interpreter, std::vector<ThreadOfPython> threads,
           std::vector<std::string>& notes);

  // Each once. Some of them may be done.
  const std::vector<Object>& tasks() const { return tasks_; }
  // 0 if no thread runs the loop.
  int thread_of(Object loop);

 private:
  // What _asyncio says of its own layout from 3.14, in the section .AsyncioDebug.
  struct DebugOffsets {
    uint64_t task_size;
    std::array<uint64_t, 5> other_task_members;
    uint64_t task_node;
    uint64_t interpreter_size;
    uint64_t interpreter_tasks;
    uint64_t thread_size;
    uint64_t running_loop;
    uint64_t running_task;
    uint64_t thread_tasks;
  };

  void read_debug_offsets(Object module);
  void add_set(Object set, bool is_weak);
  void add_linked_list(Address head, uint64_t node_offset);
  Object running_loop(Remote<cpython::ThreadState> state);

  Process& process_;
  cpython::Types& types_;
  const cpython::Python& python_;
  Futures& futures_;
  std::vector<ThreadOfPython> threads_;
  std::optional<DebugOffsets> offsets_;
  std::vector<Object> tasks_;
  std::unordered_map<Address, int> thread_by_loop_;
};

}  // namespace pyext::asyncio
