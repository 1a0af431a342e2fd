#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/values/stop.h"

// What break-on-nan has found. torch_agent/reports.py writes it.
namespace pyext::torch {

// An operator's argument or result.
struct NanOperand {
  std::string name;
  std::string value;  // of one that is no tensor; the rest is then empty
  std::string dtype;
  std::string device;
  std::vector<int64_t> shape;
  uint64_t nans = 0;
  uint64_t infinities = 0;
  uint64_t negative_infinities = 0;  // among those
  std::string least;                 // of the finite elements; empty if there is none
  std::string most;
  std::string element;  // at the event's index; empty if that is not known
  Address object;       // null if the tensor is gone or overwritten
};

struct CodeLine {
  std::string function;
  std::string file;
  int line = 0;
  std::string source;
};

// Where the program called an operator.
struct CallPlace {
  std::string module;  // its path, from a variable if one leads there; empty outside any module
  std::string module_class;
  std::vector<CodeLine> lines;  // the innermost outside torch, and the user's if that is another
  bool is_guess = false;
};

struct NanEvent {
  enum class Kind : uint8_t {
    kOperator,  // has made it
    kFunction,  // a custom autograd Function has returned it, and no operator has made it
    kArrival,   // an operator has got it, and none has made it
  };

  Kind kind = Kind::kOperator;
  bool is_infinity = false;
  std::string name;  // of the operator or the Function
  std::string node;  // the backward node that was running; empty in forward
  bool node_has_ended = false;
  bool is_last_arrival = false;  // that is reported
  bool checks_infinities = false;
  bool has_masked_row = false;  // the NaNs of a softmax are in rows where all its inputs are -inf
  std::vector<NanOperand> inputs;
  uint64_t inputs_left_out = 0;
  NanOperand result;
  std::vector<int64_t> index;  // of the first offending element of the result
  CallPlace place;
  std::optional<CallPlace> forward;  // of the node, if pyext saw that
};

// Throws an Error if the text is damaged.
NanEvent read_nan_event(std::string_view text, Stop& stop, const ThreadStack& thread);

std::string nan_heading(const NanEvent& event);
std::vector<std::string> nan_details(const NanEvent& event);

}  // namespace pyext::torch
