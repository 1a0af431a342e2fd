#include "packs/context.h"

namespace pyext {

namespace {

[[noreturn]] void refuse_without_debugger() {
  throw Error("this command needs a debugger. Start one with `pyext gdb -- python ARG…`.");
}

}  // namespace

control::Controller& Context::controller() {
  if (!controller_) refuse_without_debugger();
  return *controller_;
}

control::Host& Context::host() {
  if (!host_) refuse_without_debugger();
  return *host_;
}

int Context::selected_thread() {
  if (host_) return host_->selected_thread();
  Target& target = stop().process().target();
  const auto crash = target.crash();
  return crash ? crash->tid : target.info().pid;
}

}  // namespace pyext
