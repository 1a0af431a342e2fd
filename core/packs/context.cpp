#include "packs/context.h"

#include "control/stub.h"
#include "support/text.h"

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
  if (own_thread_) return *own_thread_;
  Target& target = stop().process().target();
  const auto crash = target.crash();
  return crash ? crash->tid : target.info().pid;
}

void Context::select_thread(const std::string& wanted) {
  constexpr size_t kMostListed = 20;
  std::vector<std::string> all;
  std::vector<std::string> fitting;
  for (const ThreadStack& thread :
       stop().read_stacks({std::nullopt, Detail::kNames, false}).threads) {
    if (thread.tid == 0) continue;
    own_thread_ = fitting.empty() ? thread.tid : own_thread_;
    if (parse_unsigned(wanted) == thread.tid) {
      own_thread_ = thread.tid;
      return;
    }
    all.push_back(thread_label(thread.tid, thread.name));
    // Python adds the target to a thread's name, as in "Thread-1 (work)".
    if (thread.name == wanted || thread.name.starts_with(wanted + " ("))
      fitting.push_back(all.back());
  }
  if (fitting.empty())
    throw Error("there is no thread \"{}\". The threads are {}.", wanted,
                list_some(all, kMostListed));
  if (fitting.size() > 1)
    throw Error("{} have that name: {}. Give one's id.", count_of(fitting.size(), "thread"),
                list_some(fitting, kMostListed));
}

void require_live_python(Context& context) {
  control::Host& host = context.host();
  if (host.has_process() && host.is_core())
    throw Error("a core file cannot run. Start the program instead.");
  if (const std::string why = control::why_no_stub(host.architecture()); !why.empty())
    throw Error(why);
  if (!host.has_process()) return;
  const cpython::Installation& installation = host.stop().installation();
  if (installation.version && !installation.python) throw Error(installation.problem);
}

}  // namespace pyext
