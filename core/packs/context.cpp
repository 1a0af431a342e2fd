#include "packs/context.h"

namespace pyext {

namespace {

[[noreturn]] void refuse_without_debugger() {
  throw Error("this command needs a debugger. Start one with `pyext gdb -- python ARG…`.");
}

}  // namespace

control::Controller& StandaloneContext::controller() {
  refuse_without_debugger();
}

control::Host& StandaloneContext::host() {
  refuse_without_debugger();
}

int StandaloneContext::selected_thread() {
  Target& target = stop_.process().target();
  const auto crash = target.crash();
  return crash ? crash->tid : target.info().pid;
}

}  // namespace pyext
