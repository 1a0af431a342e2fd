#pragma once

#include "frontends/commands/session.h"
#include "frontends/dap/driver.h"
#include "frontends/dap/link.h"
#include "frontends/dap/native_variables.h"
#include "frontends/dap/source_map.h"

namespace pyext::dap {

// What all parts of the Server work with.
struct Services {
  Session& session;
  Driver& driver;
  NativeVariables& native_variables;
  Link link;
  SourceMap sources;

  // In the editor's debug console.
  void print(std::string_view text) {
    if (!text.empty()) link.send(output_event("console", text));
  }
  // Calls `work` for the selected process. What it prints goes to the console.
  void with_context(const std::function<void(Context&)>& work) {
    session.with_context({[this](std::string_view text) { print(text); }}, work);
  }
};

}  // namespace pyext::dap
