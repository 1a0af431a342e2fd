#pragma once

#include <algorithm>
#include <span>
#include <unordered_map>

#include "inspect/heap/address_set.h"
#include "inspect/heap/node_reader.h"

namespace pyext::heap {

using Node = uint32_t;
inline constexpr Node kNoNode = INT32_MAX;

struct Edge {
  uint32_t target : 31;  // a Node; during the walk, an AddressSet::Key
  uint32_t is_named : 1;
};

// All objects and their references, in 16 bytes for a node and 4 for an edge.
struct Graph {
  struct Record {
    AddressSet::Key key;
    uint32_t first_edge;
    uint32_t bytes;  // kHuge if `huge` has them
    uint32_t shape : 24;
    uint32_t references : 8;  // the object's own count, up to Shapes::kManyReferences
  };
  static constexpr uint32_t kHuge = UINT32_MAX;

  struct Tally {
    uint64_t count = 0;
    uint64_t tracked = 0;
    uint64_t bytes = 0;
    uint64_t attribute_bytes = 0;
  };

  // A container of which a budget allowed only the first items.
  struct Sample {
    Node container;
    uint64_t read;
    uint64_t length;
  };

  NodeReader& reader;
  AddressSet addresses;
  FlatArray<Record> records;
  FlatArray<Edge> edges;
  std::unordered_map<Address, Node> landmarks;  // the roots, the operands and the subject
  std::unordered_map<Node, uint64_t> huge;
  std::vector<std::pair<Node, const Noun*>> nouns;  // in the order of the nodes
  std::vector<bool> has_noun;
  std::vector<Sample> samples;
  std::vector<Tally> tallies;                          // by shape
  std::unordered_map<Address, size_t> operand_frames;  // positions among Roots::frames
  uint64_t damaged = 0;                                // references that lead to no object
  Survey::Cut cut = Survey::Cut::kNone;

  size_t size() const { return records.size(); }
  const Shape& shape(Node node) const { return reader.shapes()[records[node].shape]; }
  Address address(Node node) const { return addresses.address_of(records[node].key); }
  // Of one of the landmarks; kNoNode if the walk did not read it.
  Node find(Address address) const {
    const auto found = landmarks.find(address);
    return found == landmarks.end() ? kNoNode : found->second;
  }
  [[gnu::always_inline]] std::span<const Edge> edges_of(Node node) const {
    const size_t end = node + 1 < size() ? records[node + 1].first_edge : edges.size();
    return {edges.begin() + records[node].first_edge, edges.begin() + end};
  }
  [[gnu::always_inline]] uint64_t bytes(Node node, uint32_t device) const {
    if (shape(node).device != device) return 0;
    return records[node].bytes == kHuge ? huge.at(node) : records[node].bytes;
  }
  [[gnu::always_inline]] void set_bytes(Node node, uint64_t bytes) {
    records[node].bytes = static_cast<uint32_t>(std::min<uint64_t>(bytes, kHuge));
    if (bytes >= kHuge) huge[node] = bytes;
  }
  // Null if it has none.
  const Noun* noun(Node node) const {
    if (!has_noun[node]) return nullptr;
    return std::ranges::lower_bound(nouns, node, {}, &std::pair<Node, const Noun*>::first)->second;
  }
};

// Reads the whole heap, or what the budget allows. Every reference to `subject` gets an edge.
Graph read_graph(NodeReader& reader, const SurveyOptions& options, Address subject = {});

}  // namespace pyext::heap
