#pragma once

// The requests about variables and expressions.
//
// A "variablesReference" stands for a Node (variable_node.h) and its frame. An expression is first
// read from memory (read_expression.h). Only if that fails, and never for a hover, does code run.

#include <map>
#include <unordered_map>

#include "frontends/dap/protocol.h"
#include "frontends/dap/stopped_program.h"
#include "frontends/dap/variable_node.h"

namespace pyext::dap {

class Variables {
 public:
  Variables(StoppedProgram& program, NativeVariables& native)
      : program_(program), native_(native) {}

  // Each takes a request's arguments and returns its response's body, or throws an Error.
  Json scopes(const Json& arguments);
  Json variables(const Json& arguments);
  Json evaluate(const Json& arguments);
  Json set_variable(const Json& arguments);
  Json set_expression(const Json& arguments);
  Json completions(const Json& arguments);
  Json view_tensor(const Json& arguments);

  // The program is about to run on: all references end.
  void forget();
  // It may have changed while it stands still, so each value is looked for again.
  void refresh() { stop_count_.reset(); }

 private:
  // What an evaluation may do.
  enum class Rights : uint8_t { kRead, kCall, kChange };

  struct Reference {
    int frame = 0;
    NodePtr node;
    std::map<std::string, NodePtr> listed;  // the children that the client has seen, by name
  };

  void read(int frame, const std::function<void(const Reading&)>& work);
  // The same for work that may change the program.
  void change(int frame, const std::function<void(const Reading&)>& work);
  control::Evaluated run_python(int frame, const control::Evaluation::Request& request);

  int refer_to(int frame, const NodePtr& node);
  Reference& container_in(const Json& arguments);
  NodePtr child_in(const Json& arguments);
  // The keys that a Variable shares with the other responses that describe a value.
  Json describe(int frame, const Reading& reading, const NodePtr& node, size_t length);
  Json describe_after_set(int frame, const NodePtr& node);

  struct Result {
    NodePtr node;                     // null after a statement
    std::optional<std::string> text;  // what Python itself made of the value
  };
  // Null if code must run, and may.
  static NodePtr read_unless_it_must_run(const Reading& reading, const std::string& expression,
                                         Rights rights);
  Result result_of(int frame, const std::string& expression, Rights rights);
  Result python_result_of(int frame, const std::string& source, Rights rights);
  void assign(int frame, const Node& node, const std::string& value);

  StoppedProgram& program_;
  NativeVariables& native_;
  std::unordered_map<int, Reference> references_;
  int last_reference_ = 0;
  uint64_t version_ = 0;                // see Reading
  std::optional<uint64_t> stop_count_;  // the debugger's, at that version
};

}  // namespace pyext::dap
