#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "inspect/nans/arrays.h"

namespace pyext::nans {

// An operator or a leaf, and what the arrays that are left say about it. Arrays and vertices are
// given by their positions.
struct Vertex {
  struct Edge {
    size_t vertex = 0;
    uint32_t output = 0;
  };

  Address address;
  Node node;
  std::vector<Edge> inputs;
  std::vector<size_t> consumers;
  bool has_outside_inputs = false;  // that the graph does not record

  std::map<uint32_t, size_t> finite;  // for each result that was finite, an array that shows it
  size_t nan = kNone;                 // an array that shows that it has put out a NaN
  bool is_nan_unwritten = false;      // nothing has written to that array since
  size_t scalar = kNone;              // its result, if that has one element and a variable holds it
  std::vector<size_t> outside_nans;   // saved inputs with NaN that the graph does not record
  std::vector<size_t> saved_nans;     // the same, of those that may be intermediates instead
  size_t leaf = kNone;

  bool is_running_root = false;
  bool is_pending = false;  // a backward pass has yet to finish it

  // Of a leaf: its module, or its own path if that module has others below it. Empty if it is no
  // parameter, or several modules hold it. Of an operator: the module that it calls, if any.
  ModelPath module;
};

// The operators that lead to the arrays that the search has reached.
class Graph {
 public:
  Graph(Guides& guides, Arrays& arrays, Walk& walk)
      : guides_(guides), arrays_(arrays), walk_(walk) {}

  void add_running(const RunningPasses& passes);
  // Reads the graph behind each array that is new, and checks the arrays that it has saved. The
  // objects that it keeps go to the walk.
  void grow();

  std::vector<Vertex>& vertices() { return vertices_; }
  // A sentence for each kind of thing that was left out.
  std::vector<std::string> gaps() const;

 private:
  size_t vertex_at(Address address);
  void read(size_t at);
  void add_saved(size_t at, const SavedArray& saved);
  void add_result(size_t array);
  void add_evidence(Vertex::Edge result, size_t array);

  Guides& guides_;
  Arrays& arrays_;
  Walk& walk_;
  std::vector<Vertex> vertices_;
  std::unordered_map<Address, size_t> positions_;
  std::unordered_set<Address> pending_;
  size_t arrays_done_ = 0;
  size_t vertices_done_ = 0;
  uint64_t unreadable_ = 0;
  std::string why_unreadable_;
  bool has_too_many_ = false;
};

}  // namespace pyext::nans
