#pragma once

// Paths that start outside the selected frame. Such a path starts with one of these:
//
//   logits          a name that the selected frame lacks, with one value in the other frames
//   #7:logits       a variable of frame 7 of the selected thread
//   4182#7:logits   a variable of frame 7 of thread 4182
//   0x7f3a5c01e0    an address
//   0x7f3a5c01e0:x  a variable of the generator, coroutine or frame object at that address

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inspect/cpython/interpreters.h"
#include "inspect/values/stop.h"

namespace pyext {

// A Python frame of any thread or suspended stack, or a module of the user's own code.
struct Scope {
  // A name is looked for in this order.
  enum class Kind : uint8_t { kOwnFrame, kOwnModule, kLibraryFrame };

  Kind kind = Kind::kOwnFrame;
  std::shared_ptr<const cpython::Frame> frame;  // null for a module
  cpython::Object globals;
  std::string label;   // Thread 4182 "worker" #7 handle_request
  std::string prefix;  // before a name: "4182#7:". Empty for a stack that has no thread.
  int tid = 0;
};

// Whether a path has a frame's prefix anywhere, or starts with an address and an attribute.
bool needs_scopes(std::string_view expression);

class Scopes {
 public:
  // Looks a name up as the selected frame does. It returns nothing for a name that is not known
  // there, and throws an Error for one that stands for no Python object.
  using FindNear = std::function<std::optional<cpython::Object>(const std::string& name)>;

  struct Result {
    ValueContent value;
    const Scope* scope = nullptr;  // only if the name was looked for in the other frames
  };

  // Reads the stacks of all threads.
  Scopes(Stop& stop, int selected_thread, FindNear find_near);

  // Those of the selected thread come first. Each stack's innermost frame is its first.
  const std::vector<Scope>& all() const { return scopes_; }
  // A sentence for each stack that may lack Python frames.
  const std::vector<std::string>& gaps() const { return gaps_; }

  // Nothing if no frame has the first name. Throws an Error if several do, or a step fails.
  std::optional<Result> evaluate(std::string_view expression);

  // Within the subscript of a path that starts in the selected frame, other frames are not
  // searched.
  enum class Reach : uint8_t { kAllFrames, kSelectedFrame };
  bool is_near(const std::string& name) { return near(name).is_taken; }
  // The shortest way to write a variable of a scope.
  std::string name_of(const Scope& scope, const cpython::Variable& variable, Reach reach);

 private:
  struct Match {
    const Scope* scope;
    cpython::Object value;
  };
  struct Near {
    cpython::Object value;
    bool is_taken = false;
  };

  void add_stack(const Stack& stack, const std::string& label, int tid, bool is_selected);
  void add_modules(const cpython::Interpreter& interpreter);
  const Near& near(const std::string& name);
  // One for each different value, from the first kind of scope that has the name.
  const std::vector<Match>& matches(const std::string& name);
  std::optional<Result> start_of(std::string_view prefix, const std::string& name);
  std::string key_in(const std::string& subscript);

  Values& values_;
  int selected_thread_;
  FindNear find_near_;
  std::vector<Scope> scopes_;
  std::vector<std::string> gaps_;
  std::map<std::string, Near> near_;
  std::map<std::string, std::vector<Match>> matches_;
};

}  // namespace pyext
