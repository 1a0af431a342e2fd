#include "inspect/heap/roots.h"

#include <ranges>
#include <unordered_set>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/best_effort.h"
#include "support/log.h"

namespace pyext::heap {
namespace {

using cpython::Object;

class RootFinder {
 public:
  RootFinder(Values& values, std::vector<std::string>& notes)
      : process_(values.process()),
        types_(values.types()),
        python_(types_.python()),
        notes_(notes) {}

  Roots find() {
    roots_.runtime = cpython::read_runtime(python_);
    if (!roots_.runtime.why_cut.empty())
      notes_.push_back("pyext could not list all threads: " + roots_.runtime.why_cut);
    find_thread_ids();
    // The lists have the oldest last.
    for (const auto& interpreter : std::views::reverse(roots_.runtime.interpreters)) {
      best_effort("list the modules", notes_, [&] { add_modules(interpreter); });
      const auto names = cpython::read_thread_names(python_, interpreter);
      for (const cpython::ThreadInfo& thread : std::views::reverse(interpreter.threads)) {
        const auto name = names.find(thread.pthread);
        best_effort("read a thread's frames", notes_,
                    [&] { add_thread(thread, name == names.end() ? "" : name->second); });
      }
    }
    return std::move(roots_);
  }

 private:
  void find_thread_ids() {
    for (const Thread& thread : process_.target().threads()) {
      try {
        tids_[process_.c_runtime().pthread(process_.target().registers(thread.tid))] = thread.tid;
      } catch (const Error& error) {
        log::failure("tell which state is a thread's", error);
      }
    }
  }

  void add_modules(const cpython::Interpreter& interpreter) {
    constexpr size_t kMostModules = 1'000'000;
    const Object modules = python_.read(interpreter.address, python_.layout.interpreter.modules);
    if (!modules) return;
    for (const auto& [key, module] : cpython::Dict::of(python_, modules).items(kMostModules)) {
      try {
        const cpython::Type& type = types_.of(module);
        if (!type.derives_from("module")) continue;
        const auto dict = python_.memory.read<Object>(module + python_.layout.object.header_size);
        roots_.modules.push_back(module);
        add_globals(dict, cpython::read_str(python_, key), false);
      } catch (const ReadError& error) {
        log::failure("read a module", error);
      }
    }
  }

  // A module may be listed under several names.
  void add_globals(Object dict, std::string name, bool is_running) {
    if (!dict || !namespaces_.insert(dict).second) return;
    (is_running || name == "__main__" ? roots_.programs : roots_.libraries)
        .push_back({dict, {.kind = Place::Kind::kGlobal, .scope = std::move(name)}});
  }

  void add_thread(const cpython::ThreadInfo& thread, const std::string& name) {
    const auto known = tids_.find(thread.pthread);
    Place place{.tid = known == tids_.end() ? thread.tid : known->second};
    if (thread.pthread != python_.read(python_.runtime, python_.layout.pending.main_thread))
      place.thread = name.empty() ? std::to_string(place.tid) : name;
    if (python_.layout.thread.dict) {
      place.kind = Place::Kind::kThread;
      if (const Object dict = python_.read(thread.address, python_.layout.thread.dict))
        roots_.thread_dicts.push_back({dict, place});
    }
    place.kind = Place::Kind::kLocal;
    const cpython::FrameChain chain = frames_.read(thread.address);
    for (const cpython::Frame& frame : std::views::reverse(chain.frames)) {
      place.scope = frame.code->function;
      roots_.frames.push_back({frame.address, place});
      add_namespaces(frame, place);
    }
    if (!chain.why_cut.empty()) throw Error(chain.why_cut);
  }

  // Those of exec(), of runpy, and of a class body.
  void add_namespaces(const cpython::Frame& frame, const Place& place) {
    const Object globals = python_.read(frame.address, python_.layout.frame.globals);
    if (!namespaces_.contains(globals)) {
      const Object name = cpython::Dict::of(python_, globals).get("__name__");
      const bool is_named =
          name && cpython::has_type_flag(python_, name, python_.layout.type_flag.is_str);
      add_globals(globals, is_named ? cpython::read_str(python_, name) : frame.code->file, true);
    }
    const Object locals = python_.read(frame.address, python_.layout.frame.locals);
    if (cpython::has_namespace(python_, frame) && namespaces_.insert(locals).second)
      roots_.programs.push_back({locals, place});
  }

  Process& process_;
  cpython::Types& types_;
  const cpython::Python& python_;
  std::vector<std::string>& notes_;
  cpython::FrameReader frames_{python_};
  std::unordered_map<Address, int> tids_;
  std::unordered_set<Address> namespaces_;
  Roots roots_;
};

}  // namespace

Roots find_roots(Values& values, std::vector<std::string>& notes) {
  return RootFinder(values, notes).find();
}

}  // namespace pyext::heap
