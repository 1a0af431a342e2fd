// The walk over the heap. It starts from the program's variables, goes on to the libraries' and
// ends with what only the garbage collector knows, so that a budget is spent on the first.

#include "inspect/heap/graph.h"

#include "inspect/cpython/objects.h"
#include "inspect/heap/blocks.h"
#include "inspect/heap/budget.h"
#include "inspect/heap/collector.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace pyext::heap {
namespace {

// These are no Errors, so they pass through a pack's code.
struct WalkIsOver {
  Survey::Cut why;
};
struct NodeIsFull {};

// Recognises None, small numbers and interned names. They weigh nothing, and would be the target of
// most edges.
class CommonObjects {
 public:
  CommonObjects(NodeReader& reader, Address subject) : reader_(reader), subject_(subject) {}

  bool has(Address target) {
    Entry& entry = entries_[(target.value() >> 4) % entries_.size()];
    if (entry.address != target) {
      entry = {target, 0};
      return false;
    }
    if (entry.hits == kCommon) return true;
    if (++entry.hits == kHitsBeforeLook && is_common(target)) entry.hits = kCommon;
    return false;
  }

 private:
  struct Entry {
    Address address;
    uint64_t hits = 0;
  };
  static constexpr uint64_t kHitsBeforeLook = 3;
  static constexpr uint64_t kCommon = UINT64_MAX;

  [[gnu::noinline]] bool is_common(Address object) {
    constexpr uint64_t kLargest = 256;
    Shapes& shapes = reader_.shapes();
    if (object == subject_ || !shapes.is_object(object)) return false;
    const Shape& shape = *shapes.of(object);
    return shapes.references_to(object) == Shapes::kManyReferences && !shape.is_collected &&
           !shape.pack && shape.members.empty() && shape.unknown_words.empty() &&
           reader_.objects().size_of(object, shape).own <= kLargest;
  }

  NodeReader& reader_;
  Address subject_;
  std::vector<Entry> entries_ = std::vector<Entry>(4096);
};

class Walk final : private LinkSink {
 public:
  Walk(Graph& graph, const SurveyOptions& options, Address subject)
      : graph_(graph),
        reader_(graph.reader),
        shapes_(reader_.shapes()),
        options_(options),
        budget_(options),
        subject_(subject),
        common_(reader_, subject),
        collector_(reader_.values().types().python(), reader_.roots().runtime, reader_.words(),
                   shapes_) {}

  void run() {
    try {
      walk();
    } catch (const WalkIsOver& over) {
      graph_.cut = over.why;
    }
    reader_.words().resize(Budget::cached_pages(options_));
    add_new_blocks();
    number_nodes();
  }

 private:
  void walk() {
    const Roots& roots = reader_.roots();
    for (size_t i = 0; i < roots.frames.size(); ++i)
      graph_.addresses.add(NodeReader::node_of_frame(i));
    for (const Roots::Scope& each : roots.programs) find(each.address);
    if (shapes_.is_object(subject_)) find(subject_);
    for (const Roots::Scope& each : roots.libraries) hold_back(each.address);
    for (size_t i = 0; i < roots.frames.size(); ++i) find_operands(i);
    for (const Roots::Scope& each : roots.thread_dicts) find(each.address);
    read_pending();

    for (const Address module : roots.modules) find(module);
    for (const AddressSet::Key key : held_back_) graph_.addresses.release(key);
    read_pending();

    for (const Address each : std::exchange(successors_, {})) find(each);
    follows_lists_ = true;
    collector_.find_others([&](Address object) {
      find(object);
      take_step();
    });
    read_pending();
  }

  void find(Address object) {
    if (Shapes::could_be_object(object)) graph_.addresses.add(object);
  }

  void hold_back(Address object) {
    if (Shapes::could_be_object(object) && !graph_.addresses.find(object))
      held_back_.push_back(graph_.addresses.add(object, true));
  }

  void find_operands(size_t position) {
    const AddressRange slots =
        reader_.objects().operands_of(reader_.roots().frames[position].address);
    for (Address at = slots.start; at < slots.end; at = at + kWord) {
      const Address object = cpython::untagged(reader_.words().pointer(at));
      if (!shapes_.is_object(object)) continue;
      find(object);
      graph_.operand_frames.emplace(object, position);
    }
  }

  void read_pending() {
    AddressSet& addresses = graph_.addresses;
    for (auto key = addresses.take(); key != AddressSet::kNoKey; key = addresses.take()) {
      try {
        read_node(key);
      } catch (const NodeIsFull& /*full*/) {
        graph_.cut = Survey::Cut::kMemory;
        add_sample(static_cast<Node>(graph_.size() - 1));
      }
      if (!new_blocks_.empty()) add_new_blocks();
      take_step();
    }
  }

  void add_sample(Node node) {
    constexpr uint64_t kLongest = uint64_t{1} << 36;
    const Shape& shape = graph_.shape(node);
    if (!shape.is_container()) return;
    const uint64_t read = (steps_ - first_step_of_node_) / (shape.is_mapping() ? 2 : 1);
    const uint64_t length = reader_.objects().length_of(graph_.address(node), shape);
    if (read > 0 && read < length && length < kLongest)
      graph_.samples.push_back({node, read, length});
  }

  [[gnu::always_inline]] Node add_node(AddressSet::Key key, const Shape& shape,
                                       uint32_t references) {
    graph_.records.push_back({key, static_cast<uint32_t>(graph_.edges.size()), 0,
                              shape.index & 0xffffff, references & 0xff});
    return static_cast<Node>(graph_.size() - 1);
  }

  void read_node(AddressSet::Key key) {
    const Address address = graph_.addresses.address_of(key);
    edges_left_ = budget_.edges_of_a_node();
    first_step_of_node_ = steps_;
    if (reader_.is_made_up(address)) {
      const Shape& shape = reader_.shape_of_made_up(address);
      add_node(key, shape, 0);
      reader_.describe(address, shape, *this);
      return;
    }
    const uint32_t references = shapes_.references_to(address);
    const Shape* shape = references > 0 ? shapes_.of(address) : nullptr;
    if (!shape) {
      unreadable_.push_back(key);
      return;
    }
    measure(add_node(key, *shape, references), address, *shape);
    reader_.describe(address, *shape, *this);
  }

  void measure(Node node, Address object, const Shape& shape) {
    constexpr uint64_t kSmallestLent = 4096;
    if (graph_.tallies.size() <= shape.index) graph_.tallies.resize(shapes_.size());
    Graph::Tally& tally = graph_.tallies[shape.index];
    const ObjectReader::Size size = reader_.objects().size_of(object, shape);
    const uint64_t bytes = size.own + collector_.header_size(object, shape);
    graph_.set_bytes(node, bytes + size.attributes);
    tally.bytes += bytes;
    tally.attribute_bytes += size.attributes;
    if (bytes >= kSmallestLent) {
      const AddressRange buffer = reader_.objects().buffer_of(object, shape);
      if (buffer.end > buffer.start) extents_.push_back({0, node, buffer});
    }
    const bool is_first = ++tally.count == 1;
    if (collector_.is_tracked(object, shape)) {
      ++tally.tracked;
      find_successor(object);
    }
    // One instance is enough to lead to a class that has no name.
    if (is_first && shape.is_heap_type) link(shape.type->address, {});
  }

  void find_successor(Address object) {
    const Address next = collector_.successor(object);
    if (follows_lists_) {
      find(next);
    } else if (next) {
      successors_.push_back(next);
    }
  }

  void link(Address target, const Link& how) override {
    take_step();
    if (!Shapes::could_be_object(target) && !reader_.is_made_up(target)) {
      count_damage(target);
    } else if (!common_.has(target)) {
      if (edges_left_-- == 0) throw NodeIsFull();
      graph_.edges.push_back(
          {graph_.addresses.add(target) & kNoNode, how.kind != Link::Kind::kHidden});
    }
  }

  [[gnu::noinline]] void count_damage(Address target) {
    log::trace("a reference to {} leads to no object", hex(target));
    ++graph_.damaged;
  }

  void owns(const Block& block) override {
    constexpr uint64_t kLargestBlock = uint64_t{1} << 47;
    if (block.bytes == 0 || block.bytes > kLargestBlock || block.start + block.bytes < block.start)
      return;
    const AddressSet::Key key = graph_.addresses.add(reader_.add_block(), true);
    graph_.edges.push_back({key & kNoNode, false});
    new_blocks_.push_back({key,
                           &shapes_.of_block(block.category, block.device),
                           {block.start, block.start + block.bytes}});
  }

  void counts_as(const Noun& noun) override {
    graph_.nouns.emplace_back(static_cast<Node>(graph_.size() - 1), &noun);
  }

  // Not before their owner's last edge, since a node's edges end where the next node's begin.
  void add_new_blocks() {
    for (const NewBlock& block : new_blocks_)
      extents_.push_back({block.shape->device, add_node(block.key, *block.shape, 0), block.range});
    new_blocks_.clear();
  }

  [[gnu::always_inline]] void take_step() {
    constexpr uint32_t kStepsPerCheck = 512;
    if (++steps_ % kStepsPerCheck == 0) [[unlikely]]
      check();
  }

  [[gnu::noinline]] void check() {
    check_interrupt();
    budget_.fit_cache(graph_);
    if (options_.progress) options_.progress(graph_.size());
    if (graph_.addresses.is_full() || graph_.edges.size() > INT32_MAX)
      throw WalkIsOver{Survey::Cut::kMemory};
    const Survey::Cut cut =
        budget_.check(graph_, (extents_.size() * sizeof(Extent)) + (successors_.size() * kWord));
    if (cut != Survey::Cut::kNone) throw WalkIsOver{cut};
  }

  // Edges to what was not read, or is no object, lead to one node that stands for nothing.
  void number_nodes() {
    const Node nothing = add_node(0, shapes_.of_kind(Shape::Kind::kNothing), 0);
    graph_.addresses.freeze();
    FlatArray<Node> by_rank(graph_.addresses.size(), kNoNode);
    for (Node node = 0; node < nothing; ++node)
      by_rank[graph_.addresses.rank(graph_.records[node].key)] = node;
    graph_.tallies.resize(shapes_.size());
    count_blocks_once(graph_, extents_, by_rank);
    find_landmarks(by_rank);
    std::ranges::sort(unreadable_);
    for (Edge& edge : graph_.edges) {
      const AddressSet::Key key = edge.target;
      const Node node = by_rank[graph_.addresses.rank(key)];
      if (node == kNoNode && edge.is_named && std::ranges::binary_search(unreadable_, key))
        count_damage(graph_.addresses.address_of(key));
      edge.target = std::min(node, nothing) & kNoNode;
    }
    graph_.has_noun.resize(graph_.size());
    for (const auto& [node, noun] : graph_.nouns) graph_.has_noun[node] = true;
    log::debug("the heap has {} nodes and {} edges", graph_.size(), graph_.edges.size());
  }

  void find_landmarks(const FlatArray<Node>& by_rank) {
    const auto add = [&](Address address) {
      if (const auto key = graph_.addresses.find(address))
        graph_.landmarks[address] = by_rank[graph_.addresses.rank(*key)];
    };
    const Roots& roots = reader_.roots();
    for (const auto* scopes : {&roots.programs, &roots.libraries, &roots.thread_dicts}) {
      for (const Roots::Scope& each : *scopes) add(each.address);
    }
    for (size_t i = 0; i < roots.frames.size(); ++i) add(NodeReader::node_of_frame(i));
    for (const auto& [operand, frame] : graph_.operand_frames) add(operand);
    add(subject_);
    add(reader_.node_of_native(subject_));
  }

  struct NewBlock {
    AddressSet::Key key;
    const Shape* shape;
    AddressRange range;
  };

  Graph& graph_;
  NodeReader& reader_;
  Shapes& shapes_;
  const SurveyOptions& options_;
  Budget budget_;
  Address subject_;
  CommonObjects common_;
  Collector collector_;
  bool follows_lists_ = !budget_.is_limited();
  uint32_t steps_ = 0;  // each link is one
  uint32_t first_step_of_node_ = 0;
  uint64_t edges_left_ = 0;
  std::vector<AddressSet::Key> held_back_;
  std::vector<AddressSet::Key> unreadable_;
  std::vector<Address> successors_;
  std::vector<NewBlock> new_blocks_;
  FlatArray<Extent> extents_;
};

}  // namespace

Graph read_graph(NodeReader& reader, const SurveyOptions& options, Address subject) {
  Graph graph{reader};
  Walk(graph, options, subject).run();
  return graph;
}

}  // namespace pyext::heap
