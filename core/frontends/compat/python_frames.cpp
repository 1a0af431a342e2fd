#include "frontends/compat/python_frames.h"

#include "frontends/compat/value_text.h"
#include "inspect/cpython/code.h"
#include "inspect/cpython/objects.h"

namespace pyext::compat {
namespace {

// Those of co_varnames. From 3.11 the code has one list, in which cells and free variables follow.
std::vector<cpython::Object> local_names(const cpython::Python& python, cpython::Object code) {
  constexpr size_t kMostNames = 65'536;
  constexpr char kFastLocal = 0x20;  // CPython's CO_FAST_LOCAL
  const auto& layout = python.layout.code;
  auto names = cpython::sequence_items(python, python.read(code, layout.names), kMostNames);
  if (!layout.kinds) return names;
  const std::string kinds =
      cpython::read_bytes(python, python.read(code, layout.kinds), names.size());
  names.resize(static_cast<size_t>(
      std::ranges::count_if(kinds, [](char kind) { return (kind & kFastLocal) != 0; })));
  return names;
}

}  // namespace

std::vector<TraceFrame> PythonFrames::describe(const cpython::Frame& frame,
                                               const cpython::Frame* caller) {
  const cpython::Layout& layout = python_.layout;
  TraceFrame own{.name = frame.code->function, .file = frame.code->file, .line = frame.line};
  // Up to 3.10 pyext works a qualified name out, and py-spy does not.
  if (!layout.code.qualified_name)
    own.name = cpython::read_str(python_, python_.read(frame.code->address, layout.code.name));
  if (value_length_ > 0) own.variables = variables(frame);
  own.is_entry = layout.frame.is_entry ? python_.read(frame.address, layout.frame.is_entry) != 0
                                       : layout.minor < 11;
  own.is_shim_entry = !caller;
  if (!caller || layout.minor < 12) return {own};

  const auto previous = python_.read(frame.address, layout.frame.previous);
  if (!previous || previous == caller->address) return {own};
  if (const auto between = trampoline(previous)) return {own, *between};
  own.is_shim_entry = true;
  return {own};
}

// From 3.13, a call of a class that has become hot has a frame between __init__ and its caller. No
// traceback shows that frame, but py-spy does.
std::optional<TraceFrame> PythonFrames::trampoline(Remote<cpython::FrameData> frame) const {
  const auto& layout = python_.layout.frame;
  if (python_.read(frame, layout.owner) >= layout.first_entry_owner) return std::nullopt;
  const cpython::Code code =
      cpython::read_code_object(python_, cpython::untagged(python_.read(frame, layout.code)));
  TraceFrame found{.name = code.function, .file = code.file};
  if (value_length_ > 0) found.variables.emplace();
  return found;
}

// As in py-spy, a cell is not opened, and only positional parameters count as arguments.
std::vector<TraceVariable> PythonFrames::variables(const cpython::Frame& frame) {
  const cpython::Object code = frame.code->address;
  const std::vector<cpython::Object> names = local_names(python_, code);
  const int arguments = python_.read(code, python_.layout.code.argument_count);
  const auto slots = python_.memory.read_array<Address>(
      python_.layout.frame.variables.in(frame.address), names.size());
  std::vector<TraceVariable> found;
  for (size_t i = 0; i < names.size(); ++i) {
    const cpython::Object value = cpython::untagged(slots[i]);
    if (!value) continue;
    const auto [text, is_new] = texts_.try_emplace(value);
    if (is_new) text->second = value_text(python_, value, value_length_);
    found.push_back(
        {cpython::read_str(python_, names[i]), value, std::cmp_less(i, arguments), text->second});
  }
  return found;
}

}  // namespace pyext::compat
