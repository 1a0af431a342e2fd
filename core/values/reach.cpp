#include "values/reach.h"

#include <deque>
#include <unordered_set>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "cpython/containers.h"
#include "cpython/interpreters.h"
#include "cpython/objects.h"
#include "values/path.h"

namespace pyext {
namespace {

using cpython::Object;

struct Limits {
  size_t objects;
  size_t items;  // of one container
  size_t depth;
};

// Visits objects breadth first, each once.
class Walker {
 public:
  // Gets an object and its path, and returns whether to look inside it.
  using Visit = std::function<bool(Object, const std::string&)>;

  Walker(Values& values, Limits limits, Visit visit)
      : values_(values), types_(values.types()), limits_(limits), visit_(std::move(visit)) {}

  void add_locals(const cpython::Frame& frame) {
    try {
      const cpython::Variables variables = cpython::read_locals(types_, frame);
      if (variables.names_not_read > 0) complete_ = false;
      for (const cpython::Variable& variable : variables.found) {
        add(variable.value, 0, [&] { return variable.name; });
      }
    } catch (const ReadError& error) {
      log::failure("search a frame's locals", error);
      complete_ = false;
    }
  }

  void add_globals(const cpython::Frame& frame) {
    const cpython::Python& python = types_.python();
    try {
      const Object globals = python.read(frame.address, python.layout.frame.globals);
      if (!seen_.insert(globals).second) return;
      for (const cpython::Item& item : cpython::Dict::of(python, globals).items(limits_.objects)) {
        add(item.value, 0, [&] { return cpython::read_str(python, item.key); });
      }
    } catch (const ReadError& error) {
      log::failure("search a frame's globals", error);
      complete_ = false;
    }
  }

  void walk() {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      try {
        visit(waiting_.front());
      } catch (const ReadError& error) {
        log::failure("search an object", error);
        complete_ = false;
      }
    }
  }

  bool complete() const { return complete_; }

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
    } catch (const ReadError& error) {
      log::failure("read the type of an object to search", error);
      complete_ = false;
      return;
    }
    if (depth > limits_.depth || seen_.size() >= limits_.objects) {
      complete_ = false;
      return;
    }
    seen_.insert(object);
    waiting_.push_back({object, path(), depth});
  }

  std::vector<cpython::Item> take(cpython::Items items) {
    if (!items.is_complete()) complete_ = false;
    return std::move(items.found);
  }

  void visit(const Waiting& at) {
    const cpython::Python& python = types_.python();
    if (!visit_(at.object, at.path)) return;
    const cpython::Type& type = types_.of(at.object);
    if (const bool deque = type.derives_from("collections.deque");
        deque || type.derives_from("list") || type.derives_from("tuple")) {
      const auto items = deque ? cpython::read_deque(python, at.object, limits_.items + 1).items
                               : cpython::sequence_items(python, at.object, limits_.items + 1);
      if (items.size() > limits_.items) complete_ = false;
      for (size_t i = 0; i < items.size(); ++i) {
        add(items[i], at.depth + 1, [&] { return fmt::format("{}[{}]", at.path, i); });
      }
    } else if (type.derives_from("dict")) {
      for (const cpython::Item& item :
           take(cpython::Dict::of(python, at.object).read(limits_.items))) {
        add(item.value, at.depth + 1,
            [&] { return fmt::format("{}[{}]", at.path, key_text(values_, item.key)); });
      }
    } else if (type.derives_from("set") || type.derives_from("frozenset")) {
      for (const cpython::Item& item : take(cpython::set_items(python, at.object, limits_.items))) {
        add(item.key, at.depth + 1, [&] { return hex(item.key); });
      }
    }
    const auto follow = [&](const cpython::Types::Attributes& attributes) {
      if (!attributes.complete) complete_ = false;
      for (const auto& attribute : attributes.found) {
        add(attribute.value, at.depth + 1, [&] { return at.path + "." + attribute.name; });
      }
    };
    // Such as a bound method's self, and the arguments of a functools.partial.
    for (const cpython::Type::Member& member : type.members) {
      if (const auto value = python.memory.read<Object>(at.object + member.offset)) {
        add(value, at.depth + 1, [&] { return at.path + "." + member.name; });
      }
    }
    follow(values_.attributes(at.object, limits_.items));
    if (values_.modules().is_module(at.object)) follow(types_.attributes(at.object, limits_.items));
  }

  Values& values_;
  cpython::Types& types_;
  Limits limits_;
  Visit visit_;
  std::deque<Waiting> waiting_;
  std::unordered_set<Address> seen_;
  bool complete_ = true;
};

void add_all_frames(const cpython::Python& python, Walker& walker) {
  cpython::FrameReader reader(python);
  for (const cpython::Interpreter& interpreter : cpython::read_runtime(python).interpreters) {
    for (const cpython::ThreadInfo& thread : interpreter.threads) {
      for (const cpython::Frame& frame : reader.read(thread.address).frames) {
        walker.add_locals(frame);
        if (!contains(frame.code->file, "/lib/python3")) walker.add_globals(frame);
      }
    }
  }
}

}  // namespace

Reach reach_tensors(Values& values, const std::vector<const cpython::Frame*>& frames) {
  Reach reach;
  size_t frame = 0;
  Walker walker(values, {1'000'000, 1'000'000, 32}, [&](Object object, const std::string& path) {
    auto view = values.view_of(object);
    if (!view) return true;
    const Address grad = view->grad;
    reach.tensors.push_back({frame, path, std::move(*view)});
    if (grad) reach.tensors.push_back({frame, path + ".grad", values.torch().read(grad)});
    return false;
  });
  for (; frame < frames.size(); ++frame) {
    walker.add_locals(*frames[frame]);
    walker.walk();
  }
  reach.complete = walker.complete();
  return reach;
}

std::unordered_map<Address, std::string> reach_parameters(Values& values) {
  const cpython::Python& python = values.types().python();
  struct Model {
    std::string path;
    std::vector<cpython::Types::Attribute> parameters;
  };
  std::vector<Model> models;
  // A live process waits for this, so it stays near the variables.
  Walker walker(values, {20'000, 256, 5}, [&](Object object, const std::string& path) {
    if (!values.modules().is_module(object))
      return !torch::Tensors::is_tensor(values.types().of(object));
    models.push_back({path, values.modules().parameters(object)});
    return false;
  });
  add_all_frames(python, walker);
  walker.walk();

  // The largest module that holds a parameter is the model, and the others are its parts.
  std::ranges::stable_sort(models, std::greater(),
                           [](const Model& m) { return m.parameters.size(); });
  std::unordered_map<Address, std::pair<const Model*, std::string>> found;
  std::unordered_map<std::string, size_t> uses;
  for (const Model& model : models) {
    for (const auto& [name, parameter] : model.parameters) {
      try {
        if (!torch::Tensors::is_tensor(values.types().of(parameter))) continue;  // bias=False
        if (found.try_emplace(values.torch().impl_of(parameter), &model, name).second) ++uses[name];
      } catch (const ReadError& error) {
        log::failure("read a parameter", error);
      }
    }
  }
  // Two models can use the same names. Their variables tell them apart.
  std::unordered_map<Address, std::string> names;
  for (const auto& [impl, where] : found) {
    names[impl] = uses[where.second] > 1 ? where.first->path + "." + where.second : where.second;
  }
  return names;
}

}  // namespace pyext
