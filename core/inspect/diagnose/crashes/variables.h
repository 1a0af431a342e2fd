#pragma once

#include <functional>
#include <string>
#include <vector>

#include "inspect/diagnose/crashes/incident.h"
#include "inspect/values/buffers.h"

// The objects that the variables of a crashed process lead to, by the names that a user knows.
namespace pyext::diagnose {

struct VariableName {
  std::string path;  // "self.rows[3]"
  const Frame* frame = nullptr;

  // "`self.rows[3]` in Table.load"
  std::string text() const;
  // Adds `variable` and `frame` to the facts.
  void add_facts(Finding& finding) const;
};

// Gets an object, which may be freed or damaged. Making its name may cost a repr.
using VisitVariable = std::function<void(cpython::Object, const std::function<VariableName()>&)>;

// Visits what the thread's Python frames reach, the program's own frames first, and then their
// globals. For a thread with no such frames, as in a library's pool, it takes those of the other
// threads. The search is bounded, and passes over what it cannot read.
void for_each_variable(const Incident& incident, const VisitVariable& visit);

struct NamedBuffer : Buffer {
  VariableName name;

  // "`pixels` in draw (bytearray, 4,096 bytes)"
  std::string text() const { return fmt::format("{} ({})", name.text(), description); }
};

// The buffers among those objects for which `wanted` holds.
std::vector<NamedBuffer> find_buffers(const Incident& incident,
                                      const std::function<bool(const Buffer&)>& wanted);

}  // namespace pyext::diagnose
