#include "inspect/report/crash_signature.h"

#include <lzma.h>

#include <map>
#include <set>

#include "support/file.h"

namespace pyext {
namespace {

// So many frames of one place make a recursion.
constexpr size_t kFramesOfRecursion = 10;

// Generated code has a counter in its name, as "<eval_with_key>.7" has, or a name from tempfile.
std::string file_key(std::string_view path) {
  constexpr size_t kLengthOfTemporaryName = 11;
  std::string name(base_name(path));
  if (name.starts_with("tmp") && name.substr(0, name.find('.')).size() == kLengthOfTemporaryName)
    return "tmp";
  if (path.starts_with('<')) std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

// Without the file and the line, which only a host with debug info knows.
std::string native_key(const Site& site) {
  if (!site.function.empty()) return site.function;
  if (site.module.empty()) return "";  // Its offset is an address.
  return fmt::format("{}+{:#x}", file_key(site.module), site.offset);
}

std::string python_key(const Site& site) {
  // Python qualifies the name only from 3.11.
  const std::string_view name =
      std::string_view(site.function).substr(site.function.rfind('.') + 1);
  return fmt::format("{} {}:{}", name, file_key(site.file), site.line);
}

bool is_native_call(const Frame& frame) {
  return !is_python(frame) && !frame.site->inlined && !frame.guessed;
}

// The innermost native frames that are no glue, as far as they follow each other. Those further out
// depend on which thread of a pool has run the code. The C library picks its functions by
// processor.
std::vector<std::string> native_keys(const Stack& stack) {
  std::vector<std::string> keys;
  for (const Frame& frame : stack.frames) {
    if (is_python(frame)) break;
    if (!is_native_call(frame)) continue;
    if (frame.site->glue.empty()) {
      keys.push_back(native_key(*frame.site));
    } else if (!keys.empty()) {
      break;
    }
  }
  return keys;
}

std::vector<std::string> stack_keys(const Stack& stack) {
  std::vector<std::string> keys = native_keys(stack);
  const auto add_python = [&](const std::vector<Frame>& frames) {
    for (const Frame& frame : frames) {
      if (is_python(frame)) keys.push_back(python_key(*frame.site));
    }
  };
  add_python(stack.frames);
  if (stack.caller) add_python(stack.caller->frames);
  return keys;
}

// Where in a recursion the stack runs out depends on where the stack began.
std::vector<std::string> recursion_keys(const Stack& stack) {
  std::map<std::string, size_t> counts;
  for (const Frame& frame : stack.frames) {
    if (is_python(frame)) ++counts[python_key(*frame.site)];
    if (is_native_call(frame) && frame.site->glue.empty()) ++counts[native_key(*frame.site)];
  }
  std::vector<std::string> keys;
  for (const auto& [key, count] : counts) {
    if (count >= kFramesOfRecursion) keys.push_back(key);
  }
  return keys;
}

std::vector<std::string> keys_of(const ThreadStack& thread, const ProcessStacks& process) {
  std::vector<std::string> keys;
  if (std::ranges::count(process.findings, "stack_overflow", &Finding::kind) > 0)
    keys = recursion_keys(thread);
  if (!keys.empty()) return keys;
  // The interpreter may recurse by itself, as in repr(). Its callers then tell the crashes apart.
  if (thread.device) keys = native_keys(*thread.device);
  std::ranges::move(stack_keys(thread), std::back_inserter(keys));
  return keys;
}

}  // namespace

std::string crash_signature(const ProcessStacks& process) {
  const Death death = process.death.value_or(Death{});
  if (!process.crash && !death.status) return "";
  const auto thread = std::ranges::find(
      process.threads, process.crash ? process.crash->tid : death.tid, &ThreadStack::tid);
  if (thread == process.threads.end() || thread->frames.empty()) return "";
  std::string text = process.crash ? signal_name(process.crash->signal)
                                   : fmt::format("exit {}", death.status.value_or(0));
  for (const Finding& finding : process.findings) {
    const auto type = finding.facts.find("type");
    const bool is_exception =
        finding.kind == "python_exception" || finding.kind == "uncaught_exception";
    if (!is_exception || type == finding.facts.end()) continue;
    if (const auto* name = std::get_if<std::string>(&type->second)) text += " " + *name;
  }
  // Each counts once, so the depth of a recursion does not.
  std::set<std::string> seen;
  for (const std::string& key : keys_of(*thread, process)) {
    if (seen.insert(key).second) text += "\n" + key;
  }
  // A saved report has lost the bytes that are no UTF-8, and must give the same signature.
  std::erase_if(text, [](char c) { return static_cast<unsigned char>(c) > 0x7f; });
  return stable_digest(text);
}

std::string stable_digest(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  return fmt::format("{:016x}", lzma_crc64(bytes, text.size(), 0));
}

}  // namespace pyext
