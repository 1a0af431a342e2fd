#include "values/reach.h"

#include <deque>
#include <unordered_set>

#include "base/interrupt.h"
#include "cpython/objects.h"
#include "values/path.h"

namespace pyext {
namespace {

using cpython::Object;

constexpr size_t kMostObjects = 1'000'000;
constexpr size_t kDeepest = 32;

class Walker {
 public:
  explicit Walker(Values& values) : values_(values), types_(values.types()) {}

  void walk(const cpython::Frame& frame, size_t number) {
    frame_ = number;
    try {
      for (const cpython::Variable& variable : cpython::read_locals(types_, frame)) {
        add(variable.value, 0, [&] { return variable.name; });
      }
    } catch (const ReadError&) {
      result_.complete = false;
    }
    for (; !waiting_.empty(); waiting_.pop_front()) {
      try {
        visit(waiting_.front());
      } catch (const ReadError&) {
        result_.complete = false;
      }
    }
  }

  Reach take() { return std::move(result_); }

 private:
  struct Waiting {
    Object object;
    std::string path;
    size_t depth;
  };

  // Code leads to everything in the program, and the rest of these to nothing.
  static bool is_dead_end(const cpython::Type& type) {
    for (const std::string_view name :
         {"int", "float", "str", "bytes", "NoneType", "module", "type", "function"}) {
      if (type.derives_from(name)) return true;
    }
    return false;
  }

  template <class MakePath>
  void add(Object object, size_t depth, MakePath path) {
    check_interrupt();
    try {
      if (is_dead_end(types_.of(object)) || seen_.contains(object)) return;
    } catch (const ReadError&) {
      result_.complete = false;
      return;
    }
    if (depth > kDeepest || seen_.size() >= kMostObjects) {
      result_.complete = false;
      return;
    }
    seen_.insert(object);
    waiting_.push_back({object, path(), depth});
  }

  void visit(const Waiting& at) {
    const cpython::Python& python = types_.python();
    if (auto view = values_.view_of(at.object)) {
      const Address grad = view->grad;
      result_.tensors.push_back({frame_, at.path, std::move(*view)});
      if (grad) result_.tensors.push_back({frame_, at.path + ".grad", values_.torch().read(grad)});
      return;
    }
    const cpython::Type& type = types_.of(at.object);
    if (const bool deque = type.derives_from("collections.deque");
        deque || type.derives_from("list") || type.derives_from("tuple")) {
      const auto items = deque ? cpython::read_deque(python, at.object, kMostObjects + 1).items
                               : cpython::sequence_items(python, at.object, kMostObjects + 1);
      if (items.size() > kMostObjects) result_.complete = false;
      for (size_t i = 0; i < items.size(); ++i) {
        add(items[i], at.depth + 1, [&] { return fmt::format("{}[{}]", at.path, i); });
      }
    } else if (type.derives_from("dict")) {
      for (const cpython::Item& item : cpython::Dict::of(python, at.object).items(kMostObjects)) {
        add(item.value, at.depth + 1,
            [&] { return fmt::format("{}[{}]", at.path, key_text(values_, item.key)); });
      }
    } else if (type.derives_from("set") || type.derives_from("frozenset")) {
      for (const Object item : cpython::set_items(python, at.object, kMostObjects)) {
        add(item, at.depth + 1, [&] { return hex(item); });
      }
    }
    const auto follow = [&](const std::vector<cpython::Types::Attribute>& attributes) {
      for (const auto& attribute : attributes) {
        add(attribute.value, at.depth + 1, [&] { return at.path + "." + attribute.name; });
      }
    };
    // Such as a bound method's self, and the arguments of a functools.partial.
    for (const cpython::Type::Member& member : type.members) {
      if (const auto value = python.memory.read<Object>(at.object + member.offset)) {
        add(value, at.depth + 1, [&] { return at.path + "." + member.name; });
      }
    }
    follow(values_.attributes(at.object, kMostObjects));
    if (values_.modules().is_module(at.object)) follow(types_.attributes(at.object, kMostObjects));
  }

  Values& values_;
  cpython::Types& types_;
  size_t frame_ = 0;
  std::deque<Waiting> waiting_;
  std::unordered_set<Address> seen_;
  Reach result_;
};

}  // namespace

Reach reach_tensors(Values& values, const std::vector<const cpython::Frame*>& frames) {
  Walker walker(values);
  for (size_t i = 0; i < frames.size(); ++i) walker.walk(*frames[i], i);
  return walker.take();
}

}  // namespace pyext
