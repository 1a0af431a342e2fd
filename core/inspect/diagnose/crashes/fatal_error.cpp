#include "inspect/diagnose/crashes/fatal_error.h"

#include <algorithm>
#include <ranges>

#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/stack/fold.h"
#include "support/log.h"
#include "support/text.h"

// Python prints the message and keeps no copy. But it is mostly a constant, whose address the code
// before the call loads. Any other message is still among the words that the callee has saved.
namespace pyext::diagnose {
namespace {

struct FatalError {
  std::string function;  // that Python prints before the message
  std::string message;
};

// Empty unless a line of text starts there.
std::string text_at(Memory& memory, Address address) {
  constexpr size_t kLongestMessage = 1000;
  if (!memory.try_read<char>(address)) return "";
  try {
    std::string text(trim(memory.read_string(address, kLongestMessage)));
    const auto first_line = std::string_view(text).substr(0, text.find_first_of("\n\t"));
    return printable(first_line) == first_line ? text : "";
  } catch (const ReadError& error) {
    log::trace("no message of a fatal error: {}", error.what());
    return "";
  }
}

bool is_fatal_frame(const Frame& frame) {
  return !is_python(frame) && !frame.site->inlined && reports_fatal_error(frame.site->function);
}

// Puts `value` in the place of the first conversion of a format, and "…" in that of the others.
std::string filled_in(std::string format, std::string value) {
  for (size_t at = format.find('%'); at != std::string::npos; at = format.find('%', at)) {
    const size_t end = format.find_first_of("sdiuxpc%", at + 1);
    if (end == std::string::npos) break;
    if (value.empty() || format[end] != 's') value = "…";
    format.replace(at, end + 1 - at, value);
    at += std::exchange(value, "").size();
  }
  return format;
}

// `frames` end with the caller of the outermost function that reports the error.
FatalError from_calls(Process& process, std::span<const Frame> frames) {
  Memory& memory = process.memory();
  FatalError error;
  std::string format;
  for (size_t i = 0; i + 1 < frames.size(); ++i) {
    if (!is_fatal_frame(frames[i])) continue;
    const Registers call =
        process.architecture().registers_at_call(memory, frames[i + 1].pc, frames[i + 1].sp);
    const auto take = [&](std::string& into, size_t position) {
      if (into.empty()) into = text_at(memory, call.argument(position));
    };
    const std::string& callee = frames[i].site->function;
    if (callee == "Py_FatalError") take(error.message, 0);
    if (callee.starts_with("_Py_Fatal")) take(error.function, 0);
    if (callee == "_Py_FatalErrorFunc" || callee == "_Py_FatalRefcountErrorFunc")
      take(error.message, 1);
    if (callee == "_Py_FatalErrorFormat") {
      take(format, 1);
      if (format.substr(std::min(format.find('%'), format.size())).starts_with("%s"))
        take(error.message, 2);
    }
  }
  if (!format.empty()) error.message = filled_in(format, error.message);
  return error;
}

// The one text outside the interpreter and the C library that these frames point to.
std::string from_saved_words(const Incident& incident, std::span<const Frame> frames,
                             std::string_view function) {
  constexpr size_t kShortestMessage = 4;
  Process& process = incident.stop.process();
  const AddressRange own{frames.front().sp, frames.back().sp};
  std::string found;
  for (const Address word : incident.memory().words(own, 1024)) {
    const Library* library = process.libraries().at(word);
    const bool is_no_data =
        library && (library->is_c_runtime() || library == incident.stop.installation().library ||
                    process.architecture().follows_call(process.memory(), word));
    // The bytes of a pointer can look like a short text.
    const Address content = incident.memory().try_read<Address>(word).value_or(Address());
    if (own.contains(word) || is_no_data || incident.memory().try_read<char>(content)) continue;
    std::string text = text_at(incident.memory(), word);
    if (text.size() < kShortestMessage || text == function || text == found) continue;
    if (!found.empty()) return "";
    found = std::move(text);
  }
  return found;
}

}  // namespace

void add_fatal_error(const Incident& incident, std::vector<Finding>& findings) {
  if (!incident.aborted) return;
  const auto native = incident.frames.first(incident.native_depth());
  const auto outermost = std::ranges::find_if(native | std::views::reverse, is_fatal_frame);
  if (outermost == native.rend()) return;
  const auto depth = static_cast<size_t>(outermost.base() - native.begin());
  if (depth == incident.frames.size() || !is_interpreter_frame(native.front())) return;
  const auto frames = incident.frames.first(depth + 1);
  FatalError error = from_calls(incident.stop.process(), frames);
  if (error.message.empty()) {
    error.message = from_saved_words(incident, frames, error.function);
  }
  const std::string text =
      error.function.empty() ? error.message : error.function + ": " + error.message;
  Finding found = incident.finding(
      "fatal_error",
      error.message.empty()
          ? "A fatal Python error. Its message is on standard error, and pyext cannot read it."
          : "A fatal Python error: " + text,
      "");
  if (!error.message.empty()) found.facts["message"] = error.message;
  const Frame* caller = responsible_frame(incident.frames.subspan(depth));
  if (caller) {
    found.evidence.push_back(fmt::format("It came from {}.", name_of_code(*caller)));
    add_code_facts(*caller, found);
  } else if (!error.function.empty()) {
    found.facts["function"] = error.function;
  }
  put_first(std::move(found), findings);
}

std::string_view interpreters_complaint(const std::vector<Finding>& findings) {
  const auto found = std::ranges::find(findings, "fatal_error", &Finding::kind);
  if (found == findings.end() || found->facts.contains("library") ||
      !found->facts.contains("message"))
    return {};
  return std::get<std::string>(found->facts.at("message"));
}

}  // namespace pyext::diagnose
