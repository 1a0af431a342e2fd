#include "inspect/cpython/tracked_objects.h"

#include <array>

#include "inspect/cpython/objects.h"

namespace pyext::cpython {

bool can_list_tracked_objects(const Python& python) {
  return static_cast<bool>(python.layout.gc.generations);
}

bool visit_tracked_objects(const Python& python, Remote<InterpreterState> interpreter, size_t limit,
                           const std::function<void(Object)>& visit) {
  const Layout& layout = python.layout;
  const auto gc = layout.interpreter.gc ? layout.interpreter.gc.in(interpreter)
                                        : layout.runtime.gc.in(python.runtime);
  const Address youngest = layout.gc.generations.in(gc);
  const std::array<Address, 4> heads{youngest, youngest + layout.gc.generation_size,
                                     youngest + (2 * layout.gc.generation_size),
                                     layout.gc.frozen.in(gc)};
  // The low bits of a link are flags.
  const auto after = [&](Address link) { return untagged(python.memory.read<Address>(link)); };
  for (const Address head : heads) {
    for (Address link = after(head); link != head; link = after(link)) {
      if (limit-- == 0) return false;
      visit(Object(link + layout.gc.header_size));
    }
  }
  return true;
}

}  // namespace pyext::cpython
