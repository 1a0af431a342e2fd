#pragma once

#include <optional>
#include <string>

#include "inspect/values/scopes.h"
#include "packs/selected_frame.h"

namespace pyext {

// Evaluates a path for py-print and py-memory. It looks for the first name in the selected frame,
// then as inspect/values/scopes.h says, and last among the names of modules.
class PythonLookup {
 public:
  struct Found {
    ValueContent value;
    std::string_view kind;  // of its first name: "local", "global", "builtin", "module" or "value"
    std::string origin;     // the frame or the module, if the name had to be searched for
  };

  explicit PythonLookup(Context& context)
      : context_(context), selected_(SelectedFrame::or_callers(context)) {}

  // Nothing if the first name is nowhere. Throws an Error if it is ambiguous, or a step fails.
  std::optional<Found> find(const std::string& expression);

  const SelectedFrame& selected() const { return selected_; }
  // The first call reads the stacks of all threads.
  Scopes& scopes();

 private:
  std::optional<Found> in_other_frames(const std::string& expression);
  std::optional<Found> in_modules(const std::string& expression);

  Context& context_;
  SelectedFrame selected_;
  std::optional<Scopes> scopes_;
};

}  // namespace pyext
