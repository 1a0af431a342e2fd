#include "inspect/cpython/qualified_name.h"

#include <optional>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

constexpr size_t kSlotsSearched = 96;
constexpr size_t kMostBasesSearched = 64;

class Search {
 public:
  Search(const Python& python, Object code, const std::string& name)
      : python_(python), layout_(python.layout), code_(code), name_(name) {}

  std::optional<std::string> in_generator(Remote<FrameData> frame) const {
    const Object generator = python_.read(frame, layout_.frame.generator);
    if (!generator) return std::nullopt;
    return checked(python_.read(generator, layout_.generator.qualified_name));
  }

  // What a Python caller calls is on its value stack, which follows its variables.
  std::optional<std::string> in_caller(Remote<FrameData> frame) const {
    const auto caller = python_.read(frame, layout_.frame.previous);
    if (!caller) return std::nullopt;
    const auto slots = static_cast<size_t>(python_.read(Object(caller), layout_.object.size));
    for (const Object object : python_.memory.read_array<Object>(layout_.frame.variables.in(caller),
                                                                 std::min(slots, kSlotsSearched))) {
      if (auto found = of_function(object)) return found;
      if (auto found = of_function(peek(object, layout_.method.function))) return found;
    }
    return std::nullopt;
  }

  std::optional<std::string> in_globals(Remote<FrameData> frame) const {
    return of_function(Dict::of(python_, python_.read(frame, layout_.frame.globals)).get(name_));
  }

  // In the class of `self`, or in `cls`.
  std::optional<std::string> in_class(Remote<FrameData> frame) const {
    if (python_.read(code_, layout_.code.argument_count) == 0) return std::nullopt;
    const auto first = python_.memory.read<Object>(layout_.frame.variables.in(frame));
    if (!first) return std::nullopt;
    const bool is_class = has_type_flag(python_, first, layout_.type_flag.is_type);
    const Object bases = python_.read(is_class ? first : type_of(python_, first), layout_.type.mro);
    for (const Object base : sequence_items(python_, bases, kMostBasesSearched)) {
      const Object member = Dict::of(python_, python_.read(base, layout_.type.dict)).get(name_);
      if (auto found = of_function(member)) return found;
      // classmethod, staticmethod and property keep their function where a bound method does.
      if (auto found = of_function(peek(member, layout_.method.function))) return found;
    }
    return std::nullopt;
  }

 private:
  // Slots above the top of a value stack hold stale pointers, so nothing here may be trusted.
  Object peek(Object object, Layout::ObjectField<Object> field) const {
    return object ? python_.memory.try_read<Object>(field.in(object)).value_or(Object()) : object;
  }

  std::optional<std::string> of_function(Object object) const {
    if (peek(object, layout_.function.code) != code_) return std::nullopt;
    if (type_name_of(python_, object) != "function") return std::nullopt;
    return checked(python_.read(object, layout_.function.qualified_name));
  }

  // functools.wraps gives a function the name of another.
  std::optional<std::string> checked(Object str) const {
    std::string qualified = read_str(python_, str);
    if (qualified != name_ && !qualified.ends_with("." + name_)) return std::nullopt;
    return qualified;
  }

  const Python& python_;
  const Layout& layout_;
  Object code_;
  const std::string& name_;
};

}  // namespace

std::string find_qualified_name(const Python& python, Remote<FrameData> frame, Object code,
                                const std::string& name) {
  if (name == "<module>") return name;
  const Search search(python, code, name);
  for (const auto place :
       {&Search::in_generator, &Search::in_caller, &Search::in_class, &Search::in_globals}) {
    try {
      if (auto found = (search.*place)(frame)) return std::move(*found);
    } catch (const ReadError& error) {
      log::failure("finish a search for a qualified name", error);
    }
  }
  return name;
}

}  // namespace pyext::cpython
