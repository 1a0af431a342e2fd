#include "control/agent_channel.h"

#include <chrono>
#include <filesystem>

#include "inspect/cpython/objects.h"
#include "inspect/symbols/loader.h"
#include "inspect/target/debugged_target.h"
#include "support/folders.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr size_t kMailboxSize = size_t{1} << 18;

cpython::Object agent_variable(const ThreadStack& thread, std::string_view name, Host& host) {
  const auto found = cpython::find_variable(host.stop().values().types(), *thread.agent, name);
  return found ? found->value : cpython::Object();
}

std::string agent_file(std::string_view name, std::string_view folder = "agent") {
  return File::open(fmt::format("{}/{}/{}.py", share_folder(), folder, name))
      .read_all(kMailboxSize);
}

// The answer to the message "load": see agent/loader.py.
std::string agent_source() {
  std::string source = agent_file("loader");
  for (const auto& folder : std::filesystem::directory_iterator(share_folder())) {
    const std::string package = folder.path().filename();
    if (package != "agent" && !package.ends_with("_agent")) continue;
    const std::string prefix = package == "agent" ? "" : package + ".";
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      const std::string name = file.path().stem();
      if (file.path().extension() != ".py") continue;
      source += fmt::format("{0}{1}{2}{0}{3}", '\0', prefix, name, agent_file(name, package));
    }
  }
  return source;
}

// The mailbox counts as empty until its first byte is there.
void write_answer(const ThreadStack& thread, const std::string& answer, Host& host) {
  if (answer.size() >= kMailboxSize)
    throw Error("there are too many Python breakpoints. Delete some.");
  const cpython::Python& python = host.stop().values().types().python();
  const Address mailbox =
      python.read(agent_variable(thread, "mailbox", host), python.layout.bytes.mutable_data);
  // Through lldb, each of these writes would take two round trips to its server.
  Process& process = host.stop().process();
  Transaction change(process.memory(), [&](Address address, const std::string& bytes) {
    if (!write_directly(process.target(), thread.tid, address, bytes))
      host.debugger().write(address, bytes);
  });
  change.write(mailbox, std::string(1, '\0'));
  change.write(mailbox + 1, answer.substr(1) + '\0');
  change.write(mailbox, answer.substr(0, 1));
  change.commit();
}

}  // namespace

std::string python_text(std::string_view text) {
  std::string digits;
  for (const char c : text) digits += fmt::format("{:02x}", static_cast<unsigned char>(c));
  return fmt::format("bytes.fromhex('{}').decode('utf-8','surrogateescape')", digits);
}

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

AgentChannel::State AgentChannel::state() const {
  if (version_ == 0) return State::kUnused;
  return delivered_ == version_ ? State::kCurrent : State::kBehind;
}

bool AgentChannel::publish(std::string settings) {
  if (settings == settings_) return false;
  settings_ = std::move(settings);
  ++version_;
  return true;
}

std::string AgentChannel::take_answer() {
  delivered_ = version_;
  return fmt::format("({},{},{{{}}})", attachment_, version_, settings_);
}

void AgentChannel::find_notify_address(Process& process) {
  if (notify_address_) return;
  notify_address_ = find_in_c_runtime(process, kNotifyFunction).value_or(Address());
  attachment_ = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
}

std::optional<Message> AgentChannel::read(const ThreadStack& thread, Host& host) {
  const auto text_of_field = [&](std::string_view field) {
    const cpython::Object value = agent_variable(thread, field, host);
    return value ? cpython::read_str(host.stop().values().types().python(), value, kMailboxSize)
                 : "";
  };
  if (text_of_field("protocol") != kAgentProtocol) return std::nullopt;
  return Message{text_of_field("kind"), text_of_field("numbers"), text_of_field("text")};
}

bool AgentChannel::answer(const ThreadStack& thread, Host& host) {
  const auto message = read(thread, host);
  if (!message) return false;
  if (message->kind == "load") {
    write_answer(thread, agent_source(), host);
    return true;
  }
  AgentChannel answered = *this;  // If the write fails, nothing has been delivered.
  write_answer(thread, answered.take_answer(), host);
  *this = std::move(answered);
  return true;
}

}  // namespace pyext::control
