#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/cpython/python.h"

namespace pyext {
struct NativeStack;
}  // namespace pyext

namespace pyext::cpython {

struct Code {
  std::string function;  // qualified
  std::string file;
  int first_line = 0;
  std::string line_table;
  Object address;
};

struct Frame {
  Remote<FrameData> address;
  std::shared_ptr<const Code> code;
  int line = 0;  // 0 if the instruction has none
  // An address in the native frame of the interpreter loop that runs this frame. Null before 3.10.
  Address marker;
  // In 3.9 and 3.10: a generator that only passes a throw() on, and so has no loop of its own.
  bool delegating = false;
};

// What is known of the native thread that runs a thread state. It helps to find frames that are
// not linked to the others at this moment.
struct NativeState {
  const Registers* registers = nullptr;
  const NativeStack* stack = nullptr;
  bool in_interpreter = false;  // it was stopped in the interpreter's own code
};

struct FrameChain {
  std::vector<Frame> frames;  // innermost first: those that a traceback would show
  std::string why_cut;        // empty if the chain was read to its end
};

// Where a frame stands in its `code`, in bytes; negative before the first instruction.
int64_t instruction_offset(const Python& python, Remote<FrameData> frame, Object code);

// Keep one for all threads of a stop: it reads each code object once.
class FrameReader {
 public:
  explicit FrameReader(const Python& python) : python_(python) {}

  FrameChain read(Remote<ThreadState> thread, const NativeState& native = {});
  // One frame, which need not belong to a thread. Nothing if it has not begun to run, or is the
  // interpreter's own.
  std::optional<Frame> read_frame(Remote<FrameData> frame);

 private:
  std::shared_ptr<const Code> read_code(Object code, Remote<FrameData> frame);

  const Python& python_;
  std::unordered_map<Address, std::shared_ptr<const Code>> codes_;
};

}  // namespace pyext::cpython
