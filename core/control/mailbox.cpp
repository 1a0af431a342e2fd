#include "control/mailbox.h"

#include "inspect/cpython/objects.h"
#include "support/folders.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr size_t kMailboxSize = size_t{1} << 16;

cpython::Object agent_variable(const ThreadStack& thread, std::string_view name, Host& host) {
  const auto found = cpython::find_variable(host.stop().values().types(), *thread.agent, name);
  if (!found)
    throw Error("pyext's code in the program is of another release. Start the program again.");
  return found->value;
}

std::string agent_file(std::string_view name) {
  return File::open(fmt::format("{}/agent/{}.py", share_folder(), name)).read_all(kMailboxSize);
}

}  // namespace

std::string bootstrap_source() {
  const std::string text = agent_file("bootstrap");
  std::string source;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view code = line.substr(0, line.find('#'));
    if (trim(code).empty()) continue;
    // One space for each level of indentation.
    source.append(code.find_first_not_of(' ') / 4, ' ').append(trim(code)).push_back('\n');
  }
  return source;
}

std::string agent_source() {
  std::string source = "__name__ = 'pyext'\n";
  for (const char* part : {"modules", "signals", "variables", "debugger", "places", "monitoring",
                           "sleep", "tracing", "session"}) {
    const std::string text = agent_file(part);
    for (const std::string_view line : split(text, '\n')) {
      if (!line.starts_with("from __future__")) source.append(line).push_back('\n');
    }
  }
  return source + "install()\n";
}

std::string read_message(const ThreadStack& thread, std::string_view field, Host& host) {
  return cpython::read_str(host.stop().values().types().python(),
                           agent_variable(thread, field, host));
}

void write_answer(const ThreadStack& thread, const std::string& answer, Host& host) {
  if (answer.size() >= kMailboxSize)
    throw Error("there are too many Python breakpoints. Delete some.");
  const cpython::Python& python = host.stop().values().types().python();
  const Address mailbox =
      python.read(agent_variable(thread, "mailbox", host), python.layout.bytes.mutable_data);
  // The mailbox counts as empty until its first byte is there.
  Transaction change = begin_change(host);
  change.write(mailbox, std::string(1, '\0'));
  change.write(mailbox + 1, answer.substr(1) + '\0');
  change.write(mailbox, answer.substr(0, 1));
  change.commit();
}

}  // namespace pyext::control
