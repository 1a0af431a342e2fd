#include "packs/asyncio/futures.h"

#include "inspect/cpython/objects.h"

namespace pyext::asyncio {

// No installed header has these structures, and their futures gained members in patch releases.
// So the offsets count from what the type of futures says of itself:
//
//                 the state                  a task's waiter, coroutine and name
//   3.8 to 3.12   two words before __dict__  directly after the future
//   from 3.13     in the future's last word  after the future and a word of flags
std::optional<Futures::NativeLayout> Futures::layout_of(const cpython::Type& type) {
  const auto [known, is_new] = layouts_.try_emplace(type.address);
  if (!is_new || !type.derives_from("_asyncio.Future")) return known->second;
  const auto& layout = python_.layout.type;
  Object base = type.address;
  while (cpython::name_of_type(python_, base) != "_asyncio.Future")
    base = python_.read(base, layout.base);
  const auto size = static_cast<uint64_t>(python_.read(base, layout.basic_size));
  const auto dict = static_cast<uint64_t>(python_.read(base, layout.dict_offset));
  NativeLayout found = python_.layout.minor >= 13 ? NativeLayout{size - kWord, size + kWord}
                                                  : NativeLayout{dict - (2 * kWord), size};
  if (!type.derives_from("_asyncio.Task")) found.waiter = 0;
  return known->second = found;
}

std::optional<Future> Futures::read(Object object) {
  if (const auto layout = layout_of(types_.of(object))) {
    constexpr int kPending = 0;
    Future future{python_.memory.read<int>(object + layout->state) == kPending,
                  cpython::read_body<Object>(python_, object)};
    if (layout->waiter == 0) return future;
    const auto [waiter, coroutine, name] =
        python_.memory.read<std::array<Object, 3>>(object + layout->waiter);
    future.waiter = waiter;
    future.coroutine = coroutine;
    future.name = name;
    return future;
  }
  const Object loop = attribute(object, "_loop");
  if (!loop) return std::nullopt;
  // Until it changes, the state is an attribute of the class.
  const Object state = attribute(object, "_state");
  return Future{!state || cpython::str_equals(python_, state, "PENDING"), loop,
                attribute(object, "_coro"), attribute(object, "_fut_waiter"),
                attribute(object, "_name")};
}

std::string Futures::name_of(const Future& task) {
  constexpr size_t kLongestName = 200;
  if (!unless_none(task.name)) return "";
  // From 3.12 a task keeps only its number until something asks for its name.
  if (cpython::has_type_flag(python_, task.name, python_.layout.type_flag.is_int))
    return fmt::format("Task-{}", cpython::read_unsigned(python_, task.name).value_or(0));
  return cpython::read_str(python_, task.name, kLongestName);
}

Object Futures::attribute(Object object, std::string_view name) {
  return object ? unless_none(types_.own_attribute(object, name)) : Object();
}

Object Futures::unless_none(Object object) {
  return object && types_.of(object).name != "NoneType" ? object : Object();
}

}  // namespace pyext::asyncio
