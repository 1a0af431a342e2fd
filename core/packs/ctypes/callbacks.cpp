#include "packs/ctypes/callbacks.h"

#include <algorithm>
#include <array>

#include "inspect/diagnose/crashes/api_call.h"
#include "support/text.h"

namespace pyext::ctypes {
namespace {

using diagnose::Incident;

bool is_in_file(const Frame& frame, std::string_view prefix) {
  return !is_python(frame) && base_name(frame.site->module).starts_with(prefix);
}

bool is_in_libffi(const Frame& frame) {
  return is_in_file(frame, "libffi") ||
         (!is_python(frame) && frame.site->function.starts_with("ffi_"));
}

// How many of the frames lie within the innermost closure. Nothing if they are in none, or if the
// crash is in other native code that the callback has called.
std::optional<size_t> depth_of_closure(std::span<const Frame> frames, std::string_view module) {
  constexpr int kFramesOfACall = 3;  // ffi_call, ffi_call_int and the code in assembly
  const auto is_binding = [&](const Frame& f) { return is_in_libffi(f) || is_in_file(f, module); };
  const auto first = std::ranges::find_if(frames, [&](const Frame& frame) {
    return is_binding(frame) || (!is_python(frame) && !diagnose::is_interpreter_frame(frame) &&
                                 !diagnose::is_runtime_frame(frame) && !frame.site->module.empty());
  });
  const auto end = std::find_if_not(first, frames.end(), is_binding);
  if (first == end) return std::nullopt;
  const std::span<const Frame> run(first, end);
  // Other bindings make their calls through libffi too, and then the fault is in the callee.
  const bool is_called_natively =
      end != frames.end() && !is_python(*end) && !diagnose::is_interpreter_frame(*end) &&
      (first == frames.begin() ||
       std::ranges::any_of(run, [&](const Frame& f) { return is_in_file(f, module); }));
  // After a tail call, the closure's frames follow those of the call into the library.
  const bool has_closure =
      std::ranges::any_of(
          run, [](const Frame& f) { return contains(f.site->function, "ffi_closure"); }) ||
      std::ranges::count_if(
          run, [](const Frame& f) { return is_in_libffi(f) && !f.site->inlined; }) > kFramesOfACall;
  if (!is_called_natively && !has_closure) return std::nullopt;
  return static_cast<size_t>(end - frames.begin());
}

// An allocator links a freed closure by its first words, which were its code. The pointer to the
// module's function that it calls comes later, and is still there.
bool stands_in_closure(const Incident& incident, std::string_view module) {
  constexpr uint64_t kClosureSize = 64;
  Libraries& libraries = incident.stop.process().libraries();
  const Address pc(incident.registers.pc().value() & ~(kWord - 1));
  if (const Library* own = libraries.at(pc); own && own->is_loaded()) return false;
  for (uint64_t offset = 0; offset < kClosureSize; offset += kWord) {
    const Library* library =
        libraries.at(incident.memory().try_read<Address>(pc + offset).value_or(Address()));
    if (library && library->name().starts_with(module)) return true;
  }
  return false;
}

CallbackState state_among(std::span<const Address> words, const CallbackLibrary& library) {
  CallbackState state = CallbackState::kUnknown;
  for (const Address word : words) {
    const CallbackState each = library.state_at(word);
    if (each == CallbackState::kAlive) return each;
    if (each == CallbackState::kFreed) state = each;
  }
  return state;
}

}  // namespace

bool explain_freed_callback(const Incident& incident, const CallbackLibrary& library,
                            std::vector<Finding>& findings) {
  if (diagnose::find_kind(findings, "after_finalization") ||
      diagnose::find_kind(findings, "daemon_thread"))
    return false;
  size_t depth = 1;
  bool is_guess = false;
  if (!incident.fault || !stands_in_closure(incident, library.file_prefix)) {
    const auto closure = depth_of_closure(incident.frames, library.file_prefix);
    if (!closure || !library.state_at) return false;
    depth = *closure;
    const CallbackState state = state_among(incident.words(depth), library);
    // A callback that is alive leaves a pointer to its record in those frames.
    if (state == CallbackState::kAlive ||
        (state == CallbackState::kUnknown && incident.native_depth() < depth))
      return false;
    is_guess = state == CallbackState::kUnknown && !is_in_libffi(incident.frames.front()) &&
               !is_in_file(incident.frames.front(), library.file_prefix);
  }
  const auto outer = incident.frames.subspan(depth);
  const Frame* caller = diagnose::responsible_frame(outer);
  Finding found = incident.finding(
      "freed_callback",
      fmt::format("A freed callback: {} called a {} callback that Python had already freed.",
                  caller ? diagnose::name_of_code(*caller) : "native code", library.name),
      "Keep the callback object in a variable or attribute for as long as the library may call "
      "it.");
  found.evidence.emplace_back(
      "Native code holds only its address, which does not keep the object alive.");
  if (caller) diagnose::add_code_facts(*caller, found);
  found.is_guess = is_guess;
  constexpr auto kEffects =
      std::to_array<std::string_view>({"stack_overflow", "illegal_instruction", "reference_count",
                                       "freed_object", "no_gil", "buffer_overrun"});
  std::erase_if(findings,
                [&](const Finding& each) { return std::ranges::count(kEffects, each.kind) > 0; });
  return diagnose::put_first(std::move(found), findings);
}

}  // namespace pyext::ctypes
