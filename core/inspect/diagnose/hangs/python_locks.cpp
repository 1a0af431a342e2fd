#include "inspect/diagnose/hangs/python_locks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/with_blocks.h"
#include "inspect/diagnose/evidence.h"
#include "support/log.h"

namespace pyext::diagnose {
namespace {

using cpython::Object;

constexpr size_t kSearchedWords = 512;  // of a native stack
constexpr size_t kSearchedFields = 24;  // of an object; a buffered file has its lock near its end

AddressRange inner_stack(const ThreadStack& thread) {
  const Frame* frame = innermost_python(thread);
  const Address sp = thread.registers.sp();
  // Without a frame to end it, the range may reach past the top of the stack.
  return {sp, frame && frame->sp ? frame->sp : sp + (kSearchedWords * kWord)};
}

// The modules that build conditions, queues and futures from locks. Their variables say nothing.
bool is_lock_machinery(const Frame& frame) {
  constexpr auto kFiles =
      std::to_array<std::string_view>({"/threading.py", "/queue.py", "/concurrent/futures/_base.py",
                                       "/multiprocessing/synchronize.py"});
  return std::ranges::any_of(kFiles, [&](auto file) { return frame.site->file.ends_with(file); });
}

}  // namespace

// Up to 3.12 a lock is a semaphore. Later a thread parks on a semaphore on its own stack, which
// follows the address of the lock.
Address PythonLocks::lock_behind(const ThreadStack& thread, Address word) {
  return inner_stack(thread).contains(word) ? memory().read<Address>(word - kWord) : word;
}

bool PythonLocks::is_awaited(Object lock, const ThreadStack& thread, Address word) {
  const Address body = lock + types().python().layout.object.header_size;
  const Address awaited = lock_behind(thread, word);
  return lock && (body == awaited || memory().try_read<Address>(body) == awaited);
}

bool PythonLocks::has_field_at(Object object, Address field) try {
  constexpr auto kTypes =
      std::to_array<std::string_view>({"_thread.lock", "_thread.RLock", "_queue.SimpleQueue",
                                       "_multiprocessing.SemLock", "_io._BufferedIOBase"});
  const cpython::Python& python = types().python();
  const cpython::Type& type = types().of(object);
  return field - object < python.read(type.address, python.layout.type.basic_size) &&
         std::ranges::any_of(kTypes, [&](auto name) { return type.derives_from(name); });
} catch (const ReadError& error) {
  log::trace("a candidate for a lock is no object: {}", error.what());
  return false;
}

// An object either starts with its lock, or points to it. Then some frame or register has it.
std::optional<PythonLocks::Found> PythonLocks::find_object(const ThreadStack& thread,
                                                           Address lock) {
  const uint64_t header = types().python().layout.object.header_size;
  const AddressRange stack = inner_stack(thread);
  std::vector<Address> candidates;
  for (Address at = stack.start; at < stack.end && candidates.size() < kSearchedWords;
       at = at + kWord)
    candidates.push_back(memory().try_read<Address>(at).value_or(Address()));
  for (const int number : thread.registers.architecture().abi().callee_saved)
    candidates.push_back(thread.registers.get(number).value_or(Address()));
  std::erase_if(candidates, [&](Address each) {
    return each.value() <= UINT16_MAX || each.value() % (2 * kWord) != 0 || stack.contains(each);
  });
  if (memory().try_read<Address>(lock - kWord) > Address(UINT16_MAX) &&
      has_field_at(Object(lock - header), lock))
    return Found{Object(lock - header), lock};
  for (size_t i = 0; i < kSearchedFields; ++i) {
    for (const Address object : candidates) {
      const Address field = object + header + (i * kWord);
      if (memory().try_read<Address>(field) == lock && has_field_at(Object(object), field))
        return Found{Object(object), field};
    }
  }
  return std::nullopt;
}

std::optional<Wait> PythonLocks::wait_of(const ThreadStack& thread, Address word) {
  const auto found = find_object(thread, lock_behind(thread, word));
  if (!found) return std::nullopt;
  const cpython::Type& type = types().of(found->object);
  if (type.derives_from("_thread.lock")) return plain_lock(found->object, thread);
  if (type.derives_from("_queue.SimpleQueue"))
    return Wait::for_event("an item in " + describe("SimpleQueue", found->object, thread));
  if (type.derives_from("_multiprocessing.SemLock"))
    return Wait{.thing = "a lock or semaphore of multiprocessing",
                .kind = Wait::Kind::kEvent,
                .releaser = Wait::Releaser::kAnyProcess};
  // In an RLock and in a buffered file, the owner follows the lock.
  const auto owner = memory().read<Address>(found->field + kWord);
  if (!type.derives_from("_thread.RLock"))
    return threads_.wait_for_pthread(
        "the lock of " + describe("buffered file", found->object, thread), owner);
  const std::string& name = name_of(found->object, thread);
  return threads_.wait_for_pthread(
      fmt::format("the RLock at {}{}", hex(found->object), name.empty() ? "" : " (`" + name + "`)"),
      owner);
}

// A Lock records no owner.
Wait PythonLocks::plain_lock(Object lock, const ThreadStack& thread) {
  if (!std::exchange(knows_holders_, true)) {
    for (const ThreadStack& each : threads_.all()) {
      try {
        for (const Object held : locks_in_with_blocks(each)) holders_.emplace(held, each.tid);
      } catch (const Error& error) {
        log::failure("read a thread's `with` blocks", error);
      }
    }
  }
  std::string thing = describe("Lock", lock, thread);
  if (holders_.count(lock) != 1 || may_be_handed_over(lock, holders_.find(lock)->second))
    return {std::move(thing)};
  Wait wait = Wait::for_owner(std::move(thing), holders_.find(lock)->second);
  wait.is_inferred = true;
  return wait;
}

// Any thread may release a Lock, and some programs pass one on like that.
bool PythonLocks::may_be_handed_over(Object lock, int holder) {
  return std::ranges::any_of(threads_.all(), [&](const ThreadStack& other) {
    return other.tid != holder && std::ranges::any_of(other.frames, [&](const Frame& frame) {
             return frame.python && !is_lock_machinery(frame) &&
                    cpython::uses_name(types().python(), *frame.python, "release") &&
                    !cpython::uses_name(types().python(), *frame.python, "acquire") &&
                    !search_name(lock, frame).empty();
           });
  });
}

std::vector<Object> PythonLocks::locks_in_with_blocks(const ThreadStack& thread) {
  std::vector<Object> locks;
  std::vector<Object> given_up;
  std::vector<const Frame*> releasers;
  for (const Frame& frame : thread.frames) {
    if (!frame.python) continue;
    // A condition gives up its lock while it waits. Other code that calls release() may have given
    // up any lock of a block around it that it has a variable for.
    if (runs(frame, "wait", "/threading.py") || runs(frame, "_acquire_restore", "/threading.py")) {
      given_up.push_back(variable(stop_, frame, "self", "_lock"));
    } else if (cpython::uses_name(types().python(), *frame.python, "release")) {
      releasers.push_back(&frame);
    }
    for (const Object manager : cpython::entered_managers(types(), *frame.python)) {
      const bool is_condition = types().of(manager).name == "Condition";
      const Object lock = is_condition ? types().own_attribute(manager, "_lock") : manager;
      const auto may_release = [&](const Frame* each) {
        return !search_name(manager, *each).empty() || !search_name(lock, *each).empty();
      };
      if (lock && std::ranges::count(given_up, lock) == 0 &&
          std::ranges::none_of(releasers, may_release))
        locks.push_back(lock);
    }
  }
  return locks;
}

std::string PythonLocks::search_name(Object object, const Frame& frame) {
  constexpr size_t kMostItems = 1000;
  const cpython::Python& python = types().python();
  std::vector<cpython::Variable> variables = cpython::read_locals(types(), *frame.python).found;
  const Object globals = python.read(frame.python->address, python.layout.frame.globals);
  for (const auto& [key, value] : cpython::Dict::of(python, globals).items(kMostItems)) {
    if (value == object) variables.push_back({cpython::read_str(python, key), value});
  }
  for (const cpython::Variable& each : variables) {
    if (each.value == object) return each.name;
  }
  for (const cpython::Variable& each : variables) {
    if (types().of(each.value).is_native()) continue;
    for (const auto& [name, value] : types().attributes(each.value, kMostItems).found) {
      if (value == object) return each.name + "." + name;
    }
  }
  return "";
}

const Frame* PythonLocks::calling_frame(const ThreadStack& thread) {
  const auto frame = std::ranges::find_if(
      thread.frames, [](const Frame& each) { return each.python && !is_lock_machinery(each); });
  return frame == thread.frames.end() ? nullptr : &*frame;
}

const std::string& PythonLocks::name_of(Object object, const ThreadStack& thread) {
  const auto [known, is_new] = names_.try_emplace(object);
  try {
    if (const Frame* frame = is_new ? calling_frame(thread) : nullptr)
      known->second = search_name(object, *frame);
  } catch (const Error& error) {
    log::failure("find the name of a lock", error);
  }
  return known->second;
}

std::string PythonLocks::describe(std::string_view type, Object object, const ThreadStack& thread) {
  const std::string& name = name_of(object, thread);
  return name.empty() ? fmt::format("the {} at {}", type, hex(object))
                      : fmt::format("the {} `{}`", type, name);
}

}  // namespace pyext::diagnose
