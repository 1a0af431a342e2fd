#include "inspect/snapshot/variable_copier.h"

#include <deque>
#include <set>
#include <unordered_set>

#include "inspect/cpython/dicts.h"
#include "inspect/nans/guides.h"
#include "inspect/stack/library_path.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/reader.h"
#include "inspect/values/parts.h"
#include "inspect/values/path.h"
#include "inspect/values/read_property.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace pyext::snapshot {
namespace {

constexpr size_t kItemsForEachMegabyte = 100;  // of one container
constexpr size_t kMostItems = 1'000'000;
constexpr uint64_t kBytesForEachValue = 512;  // so that the time is bounded as well

constexpr size_t kMostLookups = 5000;

// Reads the elements that print-tensor shows, without the cost of formatting them.
void read_edges(Memory& memory, const tensor::View& view, size_t dimension = 0) {
  const int64_t size = dimension < view.shape.size() ? view.shape[dimension] : 0;
  if (dimension == view.shape.size() ||
      (dimension == 0 && view.count() <= tensor::kMostShownWhole)) {
    tensor::for_each_run(memory, view, [](const tensor::Run&) {});
  } else if (size <= 2 * tensor::kEdge) {
    read_edges(memory, view, dimension + 1);
  } else {
    tensor::View edge = view;
    edge.shape[dimension] = tensor::kEdge;
    read_edges(memory, edge, dimension + 1);
    edge.data = edge.data + (static_cast<uint64_t>(size - tensor::kEdge) *
                             static_cast<uint64_t>(view.strides[dimension]));
    read_edges(memory, edge, dimension + 1);
  }
}

void read_shown_elements(Memory& memory, const tensor::View& view) {
  constexpr size_t kHighestPlainRank = 4;  // print-tensor leaves out some edges of the higher ones
  tensor::summary(memory, view);
  if (tensor::has_numbers(view) && !view.mask && view.shape.size() <= kHighestPlainRank) {
    read_edges(memory, view);
  } else {
    tensor::elements_text(memory, view);
  }
}

class VariableCopier {
 public:
  VariableCopier(Stop& stop, Recorder& recorder, uint64_t bytes)
      : values_(stop.values()),
        guides_(values_),
        recorder_(recorder),
        end_(recorder.kept_bytes() + bytes),
        end_of_objects_(end_ - (bytes / 4)),
        values_left_(bytes / kBytesForEachValue),
        items_(std::clamp<size_t>((bytes >> 20) * kItemsForEachMegabyte, kItemsForEachMegabyte,
                                  kMostItems)) {}

  void add_frames(const Stack& stack, bool own) {
    for (const Frame& frame : stack.frames) {
      if (frame.python && is_own_file(frame.site->file) == own && has_room())
        attempt([&] { add_frame(*frame.python, own); });
    }
  }

  // Breadth first.
  void walk() {
    for (; !pending_.empty() && has_room(); pending_.pop_front()) {
      --values_left_;
      attempt([&] { visit(pending_.front()); });
    }
  }

  // A command looks for a name in the selected frame, which may be any, and then in the others.
  // So the snapshot must also have the bytes which show that a namespace lacks the name.
  void look_names_up(const ProcessStacks& stacks) {
    std::unordered_set<Address> namespaces;
    size_t left = kMostLookups;
    const cpython::Python& python = values_.types().python();
    const auto look_up_in = [&](const cpython::Frame& frame) {
      for (const auto field : {python.layout.frame.builtins, python.layout.frame.globals}) {
        const cpython::Object names = python.read(frame.address, field);
        if (!namespaces.insert(names).second) continue;
        const auto dict = cpython::Dict::of(python, names);
        for (auto name = own_names_.begin(); name != own_names_.end() && left > 0; ++name, --left)
          dict.get(*name);
      }
    };
    for (const ThreadStack& thread : stacks.threads) {
      for (const Frame& frame : thread.frames) {
        if (frame.python) read_exactly([&] { look_up_in(*frame.python); });
      }
    }
  }

  void copy_whole_arrays() {
    const auto size = [](const tensor::View& view) { return view.count() * view.dtype.size; };
    std::ranges::stable_sort(arrays_, {}, size);
    for (const tensor::View& view : arrays_) {
      if (recorder_.has_hit_limit() || recorder_.kept_bytes() >= end_ ||
          size(view) > end_ - recorder_.kept_bytes())
        break;
      read_exactly([&] {
        tensor::for_each_run(values_.memory(), view, [](const tensor::Run&) {});
        if (view.mask)
          tensor::for_each_run(values_.memory(), *view.mask, [](const tensor::Run&) {});
      });
    }
  }

 private:
  struct Pending {
    ValueContent value;
    size_t length;  // of the text that it must be able to give
  };

  bool has_room() const {
    return recorder_.kept_bytes() < end_of_objects_ && values_left_ > 0 &&
           !recorder_.has_hit_limit();
  }

  static void attempt(const std::function<void()>& step) {
    try {
      check_interrupt();
      step();
    } catch (const Error& error) {
      log::trace("a value is not saved: {}", error.what());
    }
  }

  void read_exactly(const std::function<void()>& step) {
    recorder_.keep_surroundings(false);
    attempt(step);
    recorder_.keep_surroundings(true);
  }

  void add(const ValueContent& value, size_t length) {
    const auto* object = std::get_if<cpython::Object>(&value);
    if (!object || (*object && seen_.insert(*object).second)) pending_.push_back({value, length});
  }

  void add_frame(const cpython::Frame& frame, bool own) {
    cpython::Types& types = values_.types();
    const cpython::Python& python = types.python();
    const auto add_named = [&](const cpython::Variable& variable) {
      read_exactly([&] { cpython::find_variable(types, frame, variable.name); });
      if (own) own_names_.insert(variable.name);
      add(variable.value, own ? kSingleLength : kListedLength);
    };
    for (const cpython::Variable& each : cpython::read_locals(types, frame).found) add_named(each);
    const cpython::Object globals = python.read(frame.address, python.layout.frame.globals);
    if (!own || !seen_.insert(globals).second) return;
    for (const cpython::Variable& each : cpython::read_namespace(python, globals).found) {
      if (!each.name.starts_with("__") && has_room()) add_named(each);
    }
  }

  // These lead to all the code of the process, and say little about its state.
  bool is_code(cpython::Object object) {
    const cpython::Type& type = values_.types().of(object);
    return type.derives_from("module") || type.derives_from("type") ||
           type.derives_from("function");
  }

  void visit(const Pending& pending) {
    const ValueContent& value = pending.value;
    const auto* object = std::get_if<cpython::Object>(&value);
    const std::optional<tensor::View> view = view_in(values_, value);
    if (view && tensor::shows_elements(*view)) {
      read_exactly([&] {
        guides_.elements_in(value);
        read_shown_elements(values_.memory(), *view);
      });
      if (view->has_values() && !view->on_gpu) arrays_.push_back(*view);
    } else if (object) {
      values_.repr(*object, pending.length);
      // print-tensor also shows a number, and the local part of a tensor that is split.
      if (const auto inner = guides_.elements_in(value); inner && tensor::shows_elements(*inner))
        read_exactly([&] { read_shown_elements(values_.memory(), *inner); });
    }
    if (object && is_code(*object)) return;
    if (object && measured_types_.insert(values_.types().of(*object).address).second) {
      // These look for methods that the class has of its own.
      for (const std::string_view expression : {"len(x)", "x.shape"})
        read_exactly(
            [&] { read_property(values_, expression, [&](const std::string&) { return value; }); });
    }
    for (const Part& part : attributes_of(values_, value, items_).found) {
      if (!part.is_internal && (!view || part.name == "grad")) add_part(value, part);
    }
    if (view) return;
    for (const Part& part : items_of(values_, value, 0, items_)) add_part(value, part);
  }

  void add_part(const ValueContent& owner, const Part& part) {
    if (!part.content || !has_room()) return;
    // To look a name or a key up reads other bytes than to list them all.
    if (part.access.kind == Access::Kind::kAttribute || part.access.kind == Access::Kind::kKey ||
        part.access.kind == Access::Kind::kColumn)
      read_exactly([&] { part_at(values_, owner, part.access); });
    add(*part.content, kListedLength);
  }

  Values& values_;
  nans::Guides guides_;
  Recorder& recorder_;
  uint64_t end_;             // of the budget, in the recorder's bytes
  uint64_t end_of_objects_;  // which leaves a part of it for whole arrays
  uint64_t values_left_;
  size_t items_;
  std::deque<Pending> pending_;
  std::unordered_set<Address> seen_;
  std::set<std::string> own_names_{"len"};  // py-print asks whether the program has its own
  std::unordered_set<Address> measured_types_;
  std::vector<tensor::View> arrays_;
};

}  // namespace

void copy_variables(Stop& stop, const ProcessStacks& stacks, Recorder& recorder, uint64_t bytes) {
  if (!stop.installation().python) return;
  VariableCopier copier(stop, recorder, bytes);
  for (const ThreadStack& thread : stacks.threads) copier.add_frames(thread, true);
  // The variables of a library's frames in the first thread are often the arguments of the failure.
  if (!stacks.threads.empty()) copier.add_frames(stacks.threads.front(), false);
  copier.walk();
  for (const SuspendedStack& each : stacks.suspended) copier.add_frames(each, true);
  copier.walk();
  for (size_t i = 1; i < stacks.threads.size(); ++i) copier.add_frames(stacks.threads[i], false);
  copier.walk();
  copier.copy_whole_arrays();
  copier.look_names_up(stacks);
}

}  // namespace pyext::snapshot
