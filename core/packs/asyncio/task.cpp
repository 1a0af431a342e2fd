#include "packs/asyncio/task.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::asyncio {
namespace {

bool has_python_frame(const cpython::Type& type) {
  return type.is_native() &&
         (type.name == "coroutine" || type.name == "generator" || type.name == "async_generator");
}

// No installed header has these structures. Each starts with the object that it wraps.
bool is_native_wrapper(std::string_view type) {
  constexpr auto kWrappers = std::to_array<std::string_view>(
      {"async_generator_asend", "async_generator_athrow", "coroutine_wrapper", "anext_awaitable"});
  return std::ranges::count(kWrappers, type) > 0;
}

// Older releases set up a wrapper's type only when something looks at its attributes. Until then it
// has no base, and Types takes it for damaged.
bool is_wrapper_of_unready_type(const cpython::Python& python, Object object) {
  const Object type = cpython::type_of(python, object);
  return !python.read(type, python.layout.type.base) &&
         is_native_wrapper(cpython::name_of_type(python, type));
}

// What an awaitable with no frame passes its sends on to. Null if the chain ends with it.
Object wrapped_by(cpython::Types& types, Object object, const cpython::Type& type) {
  if (type.is_native() && is_native_wrapper(type.name))
    return cpython::read_body<Object>(types.python(), object);
  if (type.name == "CoroWrapper") return types.own_attribute(object, "gen");
  if (type.name == "_GeneratorWrapper")
    return types.own_attribute(object, "_GeneratorWrapper__wrapped");
  // Compiled coroutines, such as those of uvloop, have this as a member.
  for (const cpython::Type::Member& member : type.members) {
    if (member.name == "cr_await" || member.name == "gi_yieldfrom" || member.name == "ag_await")
      return types.python().memory.read<Object>(object + member.offset);
  }
  return {};
}

void follow_awaits(cpython::Types& types, cpython::FrameReader& frames, Task& task) {
  size_t steps = 0;
  for (Object object = task.future.coroutine; object;) {
    if (++steps > kLongestChain)
      throw Error("pyext follows at most {} awaits", with_commas(kLongestChain));
    if (is_wrapper_of_unready_type(types.python(), object)) {
      object = cpython::read_body<Object>(types.python(), object);
      continue;
    }
    const cpython::Type& type = types.of(object);
    if (!has_python_frame(type)) {
      object = wrapped_by(types, object, type);
      continue;
    }
    const cpython::Generator generator = cpython::read_generator(types.python(), object);
    if (!task.state) task.state = generator.state;
    if (!generator.frame) return;
    if (auto frame = frames.read_frame(generator.frame))
      task.stack.frames.push_back(std::move(*frame));
    object = generator.delegate;
  }
}

}  // namespace

void read_await_chain(cpython::Types& types, cpython::FrameReader& frames, Task& task) {
  try {
    follow_awaits(types, frames, task);
  } catch (const Error& error) {
    task.stack.why_cut = error.what();
  }
  std::ranges::reverse(task.stack.frames);
}

}  // namespace pyext::asyncio
