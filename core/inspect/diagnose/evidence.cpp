#include "inspect/diagnose/evidence.h"

#include <linux/futex.h>

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::diagnose {

bool runs(const Frame& frame, std::string_view function, std::string_view file) {
  const std::string& name = frame.site->function;
  return frame.python && frame.site->file.ends_with(file) &&
         (name == function ||
          (name.ends_with(function) && name[name.size() - function.size() - 1] == '.'));
}

const ThreadStack* crashed_thread(const ProcessStacks& stacks) {
  if (!stacks.crash) return nullptr;
  const auto found = std::ranges::find(stacks.threads, stacks.crash->tid, &ThreadStack::tid);
  return found == stacks.threads.end() ? nullptr : &*found;
}

const ThreadStack* dying_thread(const ProcessStacks& stacks) {
  if (!stacks.death) return crashed_thread(stacks);
  const auto found = std::ranges::find(stacks.threads, stacks.death->tid, &ThreadStack::tid);
  return found == stacks.threads.end() ? nullptr : &*found;
}

const Frame* native_frame(const ThreadStack& thread, std::string_view function) {
  const auto found = std::ranges::find_if(
      thread.frames, [&](const Frame& f) { return !f.python && f.site->function == function; });
  return found == thread.frames.end() ? nullptr : &*found;
}

const Frame* python_frame(const ThreadStack& thread, std::string_view function,
                          std::string_view file) {
  const auto found = std::ranges::find_if(
      thread.frames, [&](const Frame& frame) { return runs(frame, function, file); });
  return found == thread.frames.end() ? nullptr : &*found;
}

const Frame* innermost_python(const ThreadStack& thread) {
  const auto found = std::ranges::find_if(thread.frames, is_python);
  return found == thread.frames.end() ? nullptr : &*found;
}

cpython::Object variable(Stop& stop, const Frame& frame, std::string_view name,
                         std::string_view attribute) {
  try {
    cpython::Types& types = stop.values().types();
    const auto found = cpython::find_variable(types, stop.python_frame(frame), name);
    if (!found || found->scope != "local") return {};
    return attribute.empty() ? found->value : types.own_attribute(found->value, attribute);
  } catch (const Error& error) {
    log::debug("could not read the variable {}: {}", name, error.what());
    return {};
  }
}

std::optional<bool> bool_of(Stop& stop, cpython::Object object) {
  cpython::Types& types = stop.values().types();
  if (!object || !types.of(object).derives_from("bool")) return std::nullopt;
  return cpython::read_unsigned(types.python(), object) != 0;
}

std::optional<uint64_t> number_of(Stop& stop, cpython::Object object) {
  cpython::Types& types = stop.values().types();
  if (!object || !types.of(object).derives_from("int")) return std::nullopt;
  return cpython::read_unsigned(types.python(), object);
}

std::string text_of_object(Stop& stop, cpython::Object object) {
  return object ? stop.values().repr(object, kListedLength) : "";
}

// The call's number is gone from the registers, but its arguments are not.
std::optional<FutexWait> futex_wait(Process& process, const ThreadStack& thread, bool for_ever) {
  const auto argument = [&](size_t i) { return thread.registers.system_call_argument(i); };
  const Library* library = process.libraries().at(thread.registers.pc());
  const auto word = argument(0);
  const auto operation = argument(1);
  if (!library || !word || !operation ||
      !process.architecture().is_at_system_call(process.memory(), thread.registers.pc())) {
    return std::nullopt;
  }
  const auto command = static_cast<int>(operation->value()) & FUTEX_CMD_MASK;
  const uint64_t expected = argument(2).value_or(Address()).value() & UINT32_MAX;
  const bool is_private = (operation->value() & FUTEX_PRIVATE_FLAG) != 0;
  // Other libraries make the call themselves too. An operation of 0 could there be any argument.
  if ((command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) ||
      (!is_private && !library->is_c_runtime()) || (for_ever && argument(3) != Address()) ||
      process.memory().try_read<uint32_t>(*word) != expected) {
    return std::nullopt;
  }
  return FutexWait{*word, expected, is_private, command == FUTEX_WAIT};
}

}  // namespace pyext::diagnose
