#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/target/debugger.h"

namespace pyext::dap {

// A native value, as the debugger and its pretty-printers show it. If it cannot be read, its text
// says why.
struct NativeVariable {
  std::string name;
  std::string type;
  std::string text;        // without its members and items
  std::string expression;  // that gives it in its frame; empty if none does
  int handle = 0;          // the debugger keeps the way to the value under this number
  int line = 0;            // on which a local variable is declared
  bool is_pointer = false;
  bool needs_preview = false;  // its text says little without the first members or items
  size_t member_count = 0;
  std::optional<uint64_t> item_count = 0;  // nothing if only reading all items would tell
  std::optional<int64_t> number;           // of an integer
  std::optional<NativeValue> known;        // if pyext itself prints this type
};

// The debugger's own view of native variables. Each plugin implements it in Python. A handle is
// used with the frame selected in which it was made. A method that fails throws an Error.
class NativeVariables {
 public:
  virtual ~NativeVariables() = default;

  // The selected frame's arguments and the variables that are in scope, outer blocks first.
  virtual std::vector<NativeVariable> locals() = 0;
  // The first base classes and members of a struct, or of what a pointer points to.
  virtual std::vector<NativeVariable> members(int handle, size_t limit) = 0;
  // Of an array, or of a container that a pretty-printer knows.
  virtual std::vector<NativeVariable> items(int handle, uint64_t first, size_t count) = 0;
  // As it is now.
  virtual NativeVariable read(int handle) = 0;
  // In the selected frame. Unless `may_change`, it calls no function and writes nothing. The text
  // of the result has its preview already.
  virtual NativeVariable evaluate(const std::string& expression, bool may_change) = 0;
  virtual void assign(int handle, const std::string& expression) = 0;
  // The program may have changed. Handles stay valid, and their values are read again.
  virtual void refresh() = 0;
  // The program is about to run, so all handles end.
  virtual void forget() = 0;
};

// The text, followed by the first members or items if it needs them: "size=3 {4, 5, 6}".
std::string text_with_preview(NativeVariables& debugger, const NativeVariable& variable);

// Throws an Error if the expression has an assignment, ++ or --.
void refuse_assignment(const std::string& expression);

}  // namespace pyext::dap
