#pragma once

// The model that commands, diagnoses and packs work on.
//
//   Program   A process or core over time. It keeps what lasts: the libraries with their symbols
//             and unwind rules, the interpreter, and the layouts.
//   Stop      One moment of a Program (stop.h). It is cheap, and ends when the program runs on.
//   Stack     The frames of a thread, a GPU thread or a suspended task (inspect/stack/stack.h).
//   Frame     One Python, native or device frame of a Stack.
//   Value     A variable's type, summary and children (value.h).
//
// For example, this prints the variables of each thread's Python frames:
//
//   Program program(target, binaries);
//   Stop& stop = program.stop();
//   for (const ThreadStack& thread : stop.read_stacks({}).threads)
//     for (const Frame& frame : thread.frames)
//       for (const auto& [name, value] : stop.variables(frame)) print(name, value.summary());
//
// Stacks are plain data, and can be rendered at any later time. To read more through a Frame or a
// Value of an earlier stop throws a StaleError.

#include <memory>

#include "inspect/symbols/process.h"
#include "inspect/values/stop.h"

namespace pyext {

class Program {
 public:
  // `target` is used until the next advance(). `binaries` may be shared with other programs.
  Program(Target& target, BinaryCache& binaries) : process_(target, binaries) {}

  Stop& stop() {
    if (!stop_) stop_ = std::make_unique<Stop>(process_);
    return *stop_;
  }

  // Makes the frames and values of the current stop stale.
  void end_stop() { stop_.reset(); }

  // Begins the next stop. `target` shows the program as it is now. It may even be another process,
  // of which nothing is then taken for known.
  void advance(Target& target) {
    end_stop();
    process_.advance(target);
  }

 private:
  Process process_;
  std::unique_ptr<Stop> stop_;
};

}  // namespace pyext
