#pragma once

// One row in the editor's tree of variables.
//
// A node lasts over requests, though each request has a new Stop, and Python or a native function
// may run in between. So a node keeps the way to its value, from a variable or an expression, and
// goes that way again once the program may have changed.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/evaluation.h"
#include "frontends/dap/native_variables.h"
#include "packs/context.h"

namespace pyext::dap {

// What a request reads through, in the node's frame.
struct Reading {
  Context& context;
  const Frame& frame;
  NativeVariables& native;
  uint64_t version;  // grows whenever the program may have changed

  Values& values() const { return context.stop().values(); }
};

class Node;
using NodePtr = std::shared_ptr<Node>;
using Nodes = std::vector<NodePtr>;

// Each method that takes a Reading throws an Error if the value is damaged or has gone.
class Node : public std::enable_shared_from_this<Node> {
 public:
  // A group's rows come last, within one row of its name.
  enum class Group : uint8_t { kNone, kModules, kClasses, kFunctions, kInternal };

  struct Label {
    std::string name;
    std::string expression;  // that gives the value in the frame; empty if none does
    Group group = Group::kNone;
  };
  struct Shown {
    std::string text;
    std::string type;
    bool is_array = false;
  };

  explicit Node(Label label) : label_(std::move(label)) {}
  virtual ~Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  Label& label() { return label_; }
  const Label& label() const { return label_; }

  // The text is cut after `length` characters.
  virtual Shown show(const Reading& reading, size_t length) = 0;

  // The children that have names: about `limit` at most.
  virtual Nodes named(const Reading& /*reading*/, size_t /*limit*/) { return {}; }
  // How many rows those take. Nothing if there are some, and counting them would cost much.
  virtual std::optional<size_t> named_count(const Reading& reading);
  // The children that are numbered. Nothing if only reading them all would tell how many.
  virtual std::optional<uint64_t> item_count(const Reading& /*reading*/) { return 0; }
  virtual Nodes items(const Reading& /*reading*/, uint64_t /*first*/, size_t /*count*/) {
    return {};
  }

  // The Python object or the arrays that it stands for, if any.
  virtual std::optional<ValueContent> content(const Reading& /*reading*/) { return {}; }
  // Where Python stores it. Nothing if the way there does not start in a Python frame.
  virtual std::optional<control::Destination> destination() const { return {}; }
  // Null unless it is a value of the debugger's.
  virtual const NativeVariable* native() const { return nullptr; }

 private:
  Label label_;
};

// A row that is only a text.
NodePtr text_node(std::string name, std::string text, std::string type = "");

// A row that only holds others, such as a scope.
using ListNamed = std::function<Nodes(const Reading&, size_t limit)>;
NodePtr folder_node(std::string name, ListNamed list);

// Which children a client asks for.
struct Paging {
  bool wants_named = true;
  bool wants_items = true;
  uint64_t start = 0;
  uint64_t count = 0;  // 0 for all
};

// The named children come first. If there are too many for one response, the last row leads to the
// rest.
Nodes children_of(const NodePtr& parent, const Reading& reading, const Paging& paging);

// As children_of() lists them.
size_t count_named_rows(const NodePtr& parent, const Reading& reading);

}  // namespace pyext::dap
