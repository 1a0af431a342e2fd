#include "control/evaluation.h"

#include <algorithm>

#include "inspect/cpython/variables.h"
#include "support/text.h"

namespace pyext::control {
namespace {

std::string python_step(const Access& step) {
  switch (step.kind) {
    case Access::Kind::kIndex:
      return fmt::format("('item',{})", step.position);
    case Access::Kind::kRow:
      return fmt::format("('row',{})", step.position);
    case Access::Kind::kKey:
      return step.text.empty() ? fmt::format("('key',{})", Address(step.key).value())
                               : fmt::format("('literal',{})", python_text(step.text));
    case Access::Kind::kSetMember:
      return fmt::format("('member',{})", Address(step.key).value());
    case Access::Kind::kCell:
      return fmt::format("('cell',{})", step.position);
    case Access::Kind::kColumn:
      throw Error("a column of a table cannot be set here.");
    case Access::Kind::kAttribute:
      break;
  }
  return fmt::format("('attribute',{})", python_text(step.text));
}

// For agent/destinations.py.
std::string python_steps(const std::optional<Destination>& destination) {
  if (!destination) return "[]";
  constexpr std::array kStarts{"variable", "global", "expression", "result"};
  std::string steps = fmt::format("[('{}',{})", kStarts.at(static_cast<size_t>(destination->start)),
                                  destination->start == Destination::Start::kResult
                                      ? std::to_string(Address(destination->result).value())
                                      : python_text(destination->text));
  for (const Access& step : destination->steps) steps += "," + python_step(step);
  return steps + "]";
}

}  // namespace

// The agent also sends other messages, from places at which it serves no request.
bool is_at_python_stop(const ThreadStack& thread, Host& host) {
  const auto message = thread.agent ? AgentChannel::read(thread, host) : std::nullopt;
  constexpr std::array<std::string_view, 4> kStops{"line", "raise", "watch", "value"};
  return message && std::ranges::count(kStops, message->kind) > 0;
}

void Evaluation::require_finished() const {
  if (is_unfinished())
    throw Error("a py-eval is still under way. `continue` ends it, and returns to its stop.");
}

void Evaluation::begin(const Request& request, const ThreadStack& thread, size_t position,
                       Host& host) {
  require_finished();
  if (!is_at_python_stop(thread, host)) {
    throw Error(
        "py-eval runs only at a Python stop, and this thread is not at one. Get to one with "
        "py-break, py-next or py-finish. py-print reads a variable anywhere.");
  }
  const auto frames = std::span(thread.frames).subspan(position);
  settings_ = fmt::format(
      "'eval':{{'serial':{},'thread':{},'depth':{},'code':{},'source':{},'seconds':{},"
      "'length':{},'is_expression':{:d},'keep':{:d},'destination':{}}},",
      ++serial_, thread.pthread.value(), std::ranges::count_if(frames.subspan(1), is_python),
      Address(frames[0].python->code->address).value(), python_text(request.source),
      request.seconds, request.length, request.is_expression, request.keeps_result,
      python_steps(request.destination));
  seconds_ = request.seconds;
  tid_ = thread.tid;
  pc_ = thread.registers.pc();
  debugger_frame_ = host.debugger().selected_frame();
  selection_ = host.selection();
  state_ = State::kUnderWay;
}

// The numbers are the request's serial, the outcome, and the address of a result that is kept.
Action Evaluation::on_value(const Message& message) {
  std::string_view words = message.numbers;
  if (!is_unfinished() || parse_unsigned(take_word(words)) != serial_) return {};
  state_ = State::kEnded;
  const std::string_view outcome = take_word(words);
  Evaluated result{message.text, outcome != "value",
                   cpython::Object(Address(parse_unsigned(take_word(words)).value_or(0)))};
  if (outcome == "interrupted") result.text.insert(0, "The evaluation was interrupted.");
  if (outcome == "late") {
    result.text.insert(
        0,
        fmt::format("The evaluation was ended after {} s. --timeout gives it longer.", seconds_));
  }
  return {{std::move(result)}};
}

void Evaluation::on_trap(Host& host) {
  if (state_ != State::kEnded) return;
  state_ = State::kIdle;
  host.selection() = {};
}

std::string Evaluation::on_stopped(Host& host) {
  if (state_ == State::kIdle || state_ == State::kInterrupted || !host.has_process()) return "";
  const Uninterrupted uninterrupted;
  if (state_ == State::kUnderWay) {
    state_ = State::kInterrupted;
    interrupt(host);
    return "The program has stopped within py-eval. `continue` ends the evaluation, and returns to "
           "its stop.\n";
  }
  if (host.selected_thread() == tid_ &&
      host.stop().process().target().registers(tid_).pc() == pc_) {
    select_again(host);
  } else {
    on_trap(host);
  }
  return "";
}

void Evaluation::interrupt(Host& host) const {
  cpython::Types& types = host.stop().values().types();
  const cpython::Python& python = types.python();
  for (const ThreadStack& thread : host.stop().read_stacks({tid_, Detail::kNames, false}).threads) {
    for (const Frame& frame : thread.frames) {
      if (!frame.python || frame.site->file != kAgentFile || frame.site->function != "evaluate")
        continue;
      const auto flag = cpython::find_variable(types, *frame.python, "interrupted");
      if (!flag || !flag->value) continue;
      Transaction change = begin_change(host);
      change.write(python.read(flag->value, python.layout.bytes.mutable_data), "\1");
      change.commit();
    }
  }
}

void Evaluation::select_again(Host& host) const {
  if (host.debugger().selected_frame() != debugger_frame_)
    host.debugger().select_frame(debugger_frame_, 0);
  host.selection() = selection_;
  host.selection().outlasts_stop = true;
}

}  // namespace pyext::control
