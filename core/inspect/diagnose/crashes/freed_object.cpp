#include "inspect/diagnose/crashes/freed_object.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/objects.h"
#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/diagnose/crashes/fatal_error.h"
#include "inspect/diagnose/crashes/heap_damage.h"
#include "inspect/diagnose/crashes/variables.h"
#include "inspect/values/object_children.h"
#include "platform/runtime/glibc_heap.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

using cpython::Object;

constexpr std::string_view kFindTheRelease =
    "Look for native code that returns or stores a borrowed reference without Py_INCREF, or that "
    "calls Py_DECREF once too often.";
constexpr std::string_view kEarlier =
    "The mistake was made earlier, so the stack may not show the code that made it.";

// The type's name, if an object's header is at that address, whatever its count says.
std::optional<std::string> type_name_at(const cpython::Python& python, Object object) {
  const auto type = python.memory.try_read<Object>(python.layout.object.type.in(object));
  if (object.value() % kWord != 0 || !type || !python.memory.try_read<char>(*type))
    return std::nullopt;
  try {
    if (cpython::has_type_flag(python, *type, python.layout.type_flag.is_type))
      return cpython::name_of_type(python, *type);
  } catch (const ReadError& error) {
    log::trace("a word is no object: {}", error.what());
  }
  return std::nullopt;
}

bool is_alive(cpython::Types& types, Object object) {
  try {
    types.of(object);
    return true;
  } catch (const ReadError& error) {
    log::trace("an object is not alive: {}", error.what());
    return types.python().memory.is_omitted(object);
  }
}

// "None", if a static object has lost all its references. From 3.12 they cannot.
std::string static_object_without_references(const Incident& incident) {
  constexpr auto kSingletons = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"_Py_NoneStruct", "None"},
       {"_Py_TrueStruct", "True"},
       {"_Py_FalseStruct", "False"},
       {"_Py_EllipsisObject", "Ellipsis"},
       {"_Py_NotImplementedStruct", "NotImplemented"}});
  const cpython::Python& python = *incident.python();
  const auto references = python.layout.object.references;
  const auto is_spent = [&](Address object) {
    return references && python.memory.try_read<uint64_t>(references.in(Object(object))) == 0;
  };
  for (const auto& [symbol, name] : kSingletons) {
    const auto object = incident.stop.installation().library->find_exported(symbol);
    if (object && is_spent(*object)) return std::string(name);
  }
  for (const Address word : incident.words(incident.native_depth())) {
    if (is_spent(word) && incident.stop.process().libraries().at(word) &&
        type_name_at(python, Object(word)) == "type")
      return "the type " + cpython::name_of_type(python, Object(word));
  }
  return "";
}

// A reference to an object that is not alive.
struct Dangling {
  Object object;
  std::optional<VariableName> name;
  std::string holder;  // the type of the container, if there is no name
};

class FreedObjectExplainer {
 public:
  explicit FreedObjectExplainer(const Incident& incident)
      : incident_(incident),
        python_(*incident.python()),
        types_(incident.stop.values().types()),
        words_(incident.words(incident.native_depth() + 1)),
        word_set_(words_.begin(), words_.end()) {}

  std::optional<Finding> explain() {
    const auto first = std::ranges::find_if_not(incident_.frames, is_runtime_frame);
    const bool in_interpreter = first != incident_.frames.end() && is_interpreter_frame(*first);
    const bool in_collector = is_in_collector();
    std::optional<Dangling> dangling = in_variables();
    if (!dangling && (in_interpreter || in_collector)) dangling = in_containers();
    if (dangling && in_collector) return met_by_collector(dangling);
    if (dangling && is_involved(dangling->object)) return used_after_free(*dangling, false);
    if (dangling && in_interpreter) return used_after_free(*dangling, true);
    if (in_collector && !is_in_allocator(incident_)) return met_by_collector(std::nullopt);
    return in_interpreter ? freed_twice() : std::nullopt;
  }

 private:
  bool is_involved(Object object) const {
    constexpr uint64_t kHeaders = 64;
    return word_set_.contains(object) ||
           (incident_.address &&
            AddressRange{object - kHeaders, object + kHeaders}.contains(*incident_.address));
  }

  // In the collector's own walk over the objects, and not in a finalizer that it has called.
  bool is_in_collector() const {
    constexpr auto kWalkers = std::to_array<std::string_view>(
        {"visit_decref", "visit_reachable", "subtract_refs", "update_refs", "move_unreachable",
         "deduce_unreachable", "untrack_tuples", "visit_add_to_container", "mark_reachable"});
    const auto native = incident_.frames.first(incident_.native_depth());
    if (native.empty() || !incident_.fault) return false;
    // The type of a freed object may have garbage for its functions.
    const bool jumped = incident_.address == native.front().pc && native.size() > 1;
    const Frame& top = native[jumped ? 1 : 0];
    if (!is_interpreter_frame(top)) return false;
    if (std::ranges::any_of(
            native, [&](const Frame& f) { return starts_with_any(f.site->function, kWalkers); }))
      return true;
    // A stripped interpreter has no names for those, but has them for most other work.
    const auto interpreters = cpython::read_runtime(python_).interpreters;
    return top.site->function.empty() && incident_.thread.gil == GilUse::kHolds &&
           std::ranges::any_of(interpreters, &cpython::Interpreter::collecting) &&
           std::ranges::none_of(incident_.stacks.threads, [&](const ThreadStack& other) {
             return other.collecting && &other != &incident_.thread;
           });
  }

  std::optional<Dangling> in_variables() {
    std::optional<Dangling> found;
    for_each_variable(incident_, [&](Object object, const auto& name) {
      if (!object || (found && is_involved(found->object)) || is_alive(types_, object)) return;
      if (!found || is_involved(object)) found = Dangling{object, name()};
    });
    return found;
  }

  // The container that the code was going through may belong to no variable.
  std::optional<Dangling> in_containers() {
    constexpr size_t kMostItems = 100'000;
    std::optional<Dangling> found;
    std::unordered_set<Address> seen;
    for (const Address word : words_) {
      const Object holder(word);
      const auto type = seen.insert(word).second ? type_name_at(python_, holder) : std::nullopt;
      if (!type || !is_alive(types_, holder)) continue;
      try {
        for_each_child(incident_.stop.values(), holder, kMostItems, [&](const Child& child) {
          if (!found && child.object && is_involved(child.object) &&
              !is_alive(types_, child.object))
            found = Dangling{child.object, std::nullopt, *type};
        });
      } catch (const ReadError& error) {
        log::trace("an object on the stack cannot be searched: {}", error.what());
      }
      if (found) break;
    }
    return found;
  }

  void describe(const Dangling& dangling, Finding& finding) const {
    const auto type = type_name_at(python_, dangling.object);
    std::string state = "whose memory has been used again or overwritten";
    if (type) state = fmt::format("which was of type {} and has no references left", *type);
    if (!python_.memory.try_read<char>(dangling.object)) state = "where nothing is mapped";
    finding.evidence.push_back(
        fmt::format("{} refers to an object at {}, {}.",
                    dangling.name ? dangling.name->text() : "An object of type " + dangling.holder,
                    hex(dangling.object), state));
    if (dangling.name) dangling.name->add_facts(finding);
    finding.facts["object"] = Address(dangling.object);
    if (type) finding.facts["type"] = *type;
  }

  Finding met_by_collector(const std::optional<Dangling>& dangling) const {
    Finding found = incident_.finding(
        "freed_object",
        "The garbage collector met a freed or damaged object, as after a reference-count error.",
        std::string(kFindTheRelease) + " With -X dev, Python often notices it sooner.");
    if (dangling) describe(*dangling, found);
    found.evidence.emplace_back(kEarlier);
    found.is_guess = !dangling && incident_.frames.front().site->function.empty();
    return found;
  }

  Finding used_after_free(const Dangling& dangling, bool is_guess) const {
    Finding found =
        incident_.finding("reference_count",
                          "A reference-count error: an object was freed while it was still in use.",
                          std::string(kFindTheRelease));
    describe(dangling, found);
    found.evidence.emplace_back(kEarlier);
    found.is_guess = is_guess;
    return found;
  }

  std::optional<Finding> freed_twice() const {
    const auto native = incident_.frames.first(incident_.native_depth());
    const bool untracked_twice =
        incident_.used_null() && native.front().site->function.ends_with("GC_UNTRACK");
    // Python frees an extension's own memory for it too, but only if it is called to.
    const auto call = innermost_api_call(incident_.stop.process(), incident_.frames);
    const bool by_python = !call || !call->caller || call->function == "_Py_Dealloc";
    const bool released_twice =
        incident_.aborted && by_python && is_in_allocator(incident_) &&
        glibc::heap_complaint(incident_.stop.process().c_runtime().abort_message()) ==
            glibc::HeapComplaint::kDoubleFree;
    if (!untracked_twice && !released_twice) return std::nullopt;
    Finding found = incident_.finding("reference_count",
                                      "A reference-count error: Python freed an object twice.",
                                      std::string(kFindTheRelease));
    found.evidence.emplace_back(kEarlier);
    found.is_guess = true;
    return found;
  }

  const Incident& incident_;
  const cpython::Python& python_;
  cpython::Types& types_;
  std::vector<Address> words_;
  std::unordered_set<Address> word_set_;
};

}  // namespace

bool explain_immortal_object(const Incident& incident, std::vector<Finding>& findings) {
  if (!incident.python()) return false;
  std::string object = static_object_without_references(incident);
  constexpr std::string_view kDeallocating = "deallocating ";
  if (const std::string_view message = interpreters_complaint(findings);
      object.empty() && message.starts_with(kDeallocating))
    object = message.substr(0, message.find(':')).substr(kDeallocating.size());
  if (object.empty()) return false;
  Finding found = incident.finding(
      "reference_count",
      fmt::format("A reference-count error: {} has lost all its references.", object),
      object == "None" ? "Look for an extension's function that has `return Py_None` in place of "
                         "Py_RETURN_NONE, or that calls Py_DECREF once too often."
                       : std::string(kFindTheRelease));
  found.facts["object"] = object;
  add_python_line(incident, found);
  found.evidence.emplace_back(
      "Each faulty call loses one reference, so suspect a native function that is called often.");
  return put_first(std::move(found), findings);
}

bool explain_freed_object(const Incident& incident, std::vector<Finding>& findings) {
  const bool met_bad_memory = incident.address || incident.is_segfault() ||
                              is_in_allocator(incident) ||
                              !interpreters_complaint(findings).empty();
  if (!incident.python() || !met_bad_memory || incident.ran_off_memory() ||
      find_kind(findings, "stack_overflow"))
    return false;
  auto found = FreedObjectExplainer(incident).explain();
  return found && put_first(std::move(*found), findings);
}

}  // namespace pyext::diagnose
