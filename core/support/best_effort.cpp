#include "support/best_effort.h"

#include <algorithm>

#include "support/interrupt.h"
#include "support/log.h"

namespace pyext {

void best_effort(std::string_view what, std::vector<std::string>& notes,
                 const std::function<void()>& step, std::source_location where) {
  try {
    step();
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    log::failure(what, error, where);
    std::string note = fmt::format("pyext could not {}: {}", what, error.what());
    if (!note.ends_with('.')) note += '.';
    if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
  }
}

}  // namespace pyext
