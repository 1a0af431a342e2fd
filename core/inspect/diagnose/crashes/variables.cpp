#include "inspect/diagnose/crashes/variables.h"

#include <algorithm>

#include "inspect/stack/library_path.h"
#include "inspect/values/object_walker.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

std::vector<const Frame*> frames_to_search(const Incident& incident) {
  constexpr size_t kMostFrames = 100;
  std::vector<const Frame*> frames;
  const auto add = [&](const auto& stack) {
    for (const Frame& frame : stack.frames) {
      if (frame.python && frames.size() < kMostFrames) frames.push_back(&frame);
    }
  };
  add(incident.thread);
  if (incident.thread.caller) add(*incident.thread.caller);
  if (frames.empty()) std::ranges::for_each(incident.stacks.threads, add);
  // A library's `a` is the caller's `table`, and only the latter means something to the user.
  std::ranges::stable_partition(
      frames, [](const Frame* frame) { return !library_path(frame->site->file); });
  return frames;
}

}  // namespace

std::string VariableName::text() const {
  return fmt::format("`{}` in {}", path, frame->site->function);
}

void VariableName::add_facts(Finding& finding) const {
  finding.facts["variable"] = path;
  finding.facts["frame"] = frame->site->function;
}

void for_each_variable(const Incident& incident, const VisitVariable& visit) {
  constexpr ObjectWalker::Limits kLimits{.objects = 20'000, .items = 2'000, .depth = 8};
  if (!incident.python()) return;
  constexpr size_t kMostVisits = 200'000;
  size_t visits = 0;
  const Frame* frame = nullptr;
  const auto visit_one = [&](cpython::Object object, const std::function<std::string()>& path) {
    ++visits;
    try {
      visit(object, [&] { return VariableName{path(), frame}; });
    } catch (const ReadError& error) {
      log::trace("a variable cannot be read: {}", error.what());
    }
  };
  ObjectWalker walker(incident.stop.values(), kLimits,
                      [&](cpython::Object object, const std::string& path) {
                        visit_one(object, [&] { return path; });
                        return visits < kMostVisits;
                      });
  walker.on_leaf(visit_one);
  const std::vector<const Frame*> frames = frames_to_search(incident);
  for (const auto add : {&ObjectWalker::add_locals, &ObjectWalker::add_globals}) {
    for (const Frame* each : frames) {
      frame = each;
      (walker.*add)(incident.stop.python_frame(*frame));
      walker.walk();
    }
  }
}

std::vector<NamedBuffer> find_buffers(const Incident& incident,
                                      const std::function<bool(const Buffer&)>& wanted) {
  std::vector<NamedBuffer> found;
  for_each_variable(incident, [&](cpython::Object object, const auto& name) {
    auto buffer = buffer_of(incident.stop.values(), object);
    if (buffer && wanted(*buffer)) found.push_back({std::move(*buffer), name()});
  });
  return found;
}

}  // namespace pyext::diagnose
