#pragma once

#include <optional>
#include <vector>

#include "inspect/stack/capture.h"
#include "packs/torch/autograd/reader.h"

namespace pyext::autograd {

// A thread's part in the engine. Its lists run innermost first.
struct EngineThread {
  struct Run {
    Task task;
    std::optional<size_t> frame;  // its evaluate_function, if unwinding got there
  };
  struct Call {
    GraphTask graph_task;
    Address sp;
  };

  size_t position = 0;               // among the captured threads
  Address queue;                     // that it pops from; null if that is not known
  std::optional<GraphTask> current;  // that it works on, even between nodes
  bool whole = true;                 // false if its stack or a part of the engine could not be read
  std::vector<Run> runs;
  std::vector<Call> calls;  // of backward() or grad()
};

// The threads that have a part. The target must not have run since the capture.
std::vector<EngineThread> find_engine_threads(Process& process, Reader& reader,
                                              const Capture& capture);

inline constexpr std::string_view kNodeAnnotation = "node";

// Annotates each evaluate_function frame with its node, and gives workers their delegated calls.
void annotate_threads(Process& process, Reader& reader, Capture& capture);

}  // namespace pyext::autograd
