#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_set>
#include <vector>

#include "inspect/values/values.h"

namespace pyext {

// Visits the objects that variables lead to through containers and attributes: breadth first, and
// each once. Add the variables of some frames, and then call walk().
class ObjectWalker {
 public:
  struct Limits {
    size_t objects;
    size_t items;  // of one container
    size_t depth;
  };
  // Gets an object and its path, and returns whether to look inside it.
  using Visit = std::function<bool(cpython::Object, const std::string&)>;

  // Gets an object that has nothing to look at inside, such as a number, or that cannot be read.
  // Making its path may cost a repr.
  using VisitLeaf = std::function<void(cpython::Object, const std::function<std::string()>& path)>;

  ObjectWalker(Values& values, Limits limits, Visit visit)
      : values_(values), types_(values.types()), limits_(limits), visit_(std::move(visit)) {}

  void on_leaf(VisitLeaf visit) { visit_leaf_ = std::move(visit); }
  void add_locals(const cpython::Frame& frame);
  void add_globals(const cpython::Frame& frame);
  void walk();

  // False if an object was damaged, or a limit was reached.
  bool complete() const { return complete_; }

 private:
  struct Waiting {
    cpython::Object object;
    std::string path;
    size_t depth;
  };

  template <class MakePath>
  void add(cpython::Object object, size_t depth, MakePath path);
  void visit(const Waiting& at);

  Values& values_;
  cpython::Types& types_;
  Limits limits_;
  Visit visit_;
  VisitLeaf visit_leaf_;
  std::deque<Waiting> waiting_;
  std::unordered_set<Address> seen_;
  bool complete_ = true;
};

}  // namespace pyext
