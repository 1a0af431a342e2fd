#include "diagnose/attempt.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"

namespace pyext::diagnose {

void attempt(std::string_view what, std::vector<std::string>& notes,
             const std::function<void()>& diagnosis) {
  try {
    diagnosis();
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    std::string note = fmt::format("pyext could not {}: {}", what, error.what());
    if (!note.ends_with('.')) note += '.';
    if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
  }
}

}  // namespace pyext::diagnose
