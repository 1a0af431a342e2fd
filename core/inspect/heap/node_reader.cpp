#include "inspect/heap/node_reader.h"

#include "support/log.h"

namespace pyext::heap {

class NodeReader::PackSink final : public Holdings {
 public:
  PackSink(NodeReader& reader, LinkSink& sink) : reader_(reader), sink_(sink) {}

  void owns(const Block& block) override { sink_.owns(block); }
  void counts_as(const Noun& noun) override { sink_.counts_as(noun); }
  void refers_to(cpython::Object object, std::string_view step) override {
    if (Shapes::could_be_object(object)) sink_.link(object, link_for(step));
  }
  void refers_to(NativeObject object, std::string_view step) override {
    if (!object.address) return;
    Address& node = reader_.natives_[object.address];
    if (!node) node = reader_.add(object);
    sink_.link(node, link_for(step));
  }

 private:
  static Link link_for(std::string_view step) {
    return {.kind = step.empty() ? Link::Kind::kHidden : Link::Kind::kStep, .text = step};
  }

  NodeReader& reader_;
  LinkSink& sink_;
};

NodeReader::NodeReader(Values& values, size_t cached_pages, std::vector<std::string>& notes)
    : values_(values),
      words_(values.process().target(), cached_pages),
      shapes_(values, words_),
      objects_(values.types().python(), words_, shapes_),
      roots_(find_roots(values, notes)) {
  for (const Roots::Scope& frame : roots_.frames) {
    add({"", frame.address});
    objects_.mark_running(frame.address);
  }
  for (ValueReader* reader : values.readers()) {
    if (HoldingsReader* pack = reader->holdings_reader()) packs_.push_back(pack);
  }
}

Address NodeReader::add(NativeObject object) {
  made_up_.push_back(object);
  return kMadeUp + ((made_up_.size() - 1) * kSpacing);
}

Address NodeReader::add_block() {
  return add({});
}

Address NodeReader::node_of_native(Address address) const {
  const auto found = natives_.find(address);
  return found == natives_.end() ? Address() : found->second;
}

const Shape& NodeReader::shape_of_made_up(Address node) const {
  return shapes_.of_kind(position_of(node) < roots_.frames.size() ? Shape::Kind::kRunningFrame
                                                                  : Shape::Kind::kNative);
}

void NodeReader::describe(Address node, const Shape& shape, LinkSink& sink) {
  if (shape.pack || shape.kind == Shape::Kind::kNative) ask_pack(node, shape, sink);
  if (shape.is_object()) {
    objects_.read_links(node, shape, sink);
  } else if (shape.kind == Shape::Kind::kRunningFrame) {
    objects_.read_variables(true_address(node), sink);
  }
}

void NodeReader::ask_pack(Address node, const Shape& shape, LinkSink& sink) {
  PackSink holdings(*this, sink);
  try {
    if (shape.pack) {
      shape.pack->describe(cpython::Object(node), *shape.type, holdings);
      return;
    }
    const NativeObject object = made_up_[position_of(node)];
    for (HoldingsReader* pack : packs_) {
      if (pack->describe(object, holdings)) return;
    }
  } catch (const Error& error) {
    log::trace("a pack cannot describe {}: {}", hex(true_address(node)), error.what());
    if (failure_count_++ == 0) first_failure_ = error.what();
  }
}

}  // namespace pyext::heap
