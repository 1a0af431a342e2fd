#include "control/native_errors.h"

#include <algorithm>
#include <cctype>

#include "inspect/diagnose/exceptions.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr size_t kComparedLetters = 40;
constexpr size_t kMostOriginFrames = 20;

// Up to the first letter that formatting or repr() could change.
std::string first_words_at(Memory& memory, Address text) {
  std::string words;
  while (words.size() < kComparedLetters) {
    const auto letter = memory.try_read<unsigned char>(text + words.size());
    if (!letter || (std::isalnum(*letter) == 0 && *letter != ' ')) break;
    words += static_cast<char>(*letter);
  }
  return words;
}

}  // namespace

NativeErrors::NativeErrors()
    : setters_({"PyErr_SetString", "PyErr_Format", "PyErr_FormatV", "PyErr_SetObject",
                "PyErr_SetNone", "PyErr_NoMemory", "PyErr_SetFromErrno",
                "PyErr_SetFromErrnoWithFilename", "PyErr_SetFromErrnoWithFilenameObject"}) {}

void NativeErrors::update(bool is_wanted, Host& host) {
  if (has_failed_ || (!is_wanted && !is_on_) || !host.stop().installation().python) return;
  Process& process = host.stop().process();
  is_on_ = is_wanted;
  if (!is_wanted) {
    setters_.remove(host);
    thrown_.clear();
    set_.clear();
    return;
  }
  try {
    setters_.update(host);
  } catch (const Error& error) {
    has_failed_ = true;
    is_on_ = false;
    warning_ = fmt::format("break-on-raise will show no native frames: {}", error.what());
    return;
  }
  throws_.update(process);
  if (!module_makers_.empty()) return;
  Library& interpreter = *host.stop().installation().library;
  for (const char* name : {"PyModule_Create2", "PyModuleDef_Init", "PyModule_FromSlotsAndSpec"}) {
    if (const auto function = interpreter.find_exported(name)) module_makers_.push_back(*function);
  }
  if (const auto variable = interpreter.find_exported("PyExc_StopIteration"))
    stop_iteration_ = process.memory().try_read<Address>(*variable).value_or(Address());
}

void NativeErrors::add_traps(std::vector<Address>& out) const {
  if (!is_on_) return;
  setters_.add_addresses(out);
  throws_.add_addresses(out);
  out.insert(out.end(), module_makers_.begin(), module_makers_.end());
}

void NativeErrors::on_trap(Address pc, Host& host) {
  if (!is_on_) return;
  const Uninterrupted uninterrupted;
  try {
    if (std::ranges::count(module_makers_, pc) > 0) update(true, host);
    if (!throws_.symbol_at(pc).empty()) on_throw(pc, host);
    if (const auto function = setters_.pass(pc, host)) on_set(*function, host);
  } catch (const Error& error) {
    log::failure("record where an extension sets an exception", error);
  }
}

// Nothing if no Python code has called the native frames.
std::optional<NativeErrors::Record> NativeErrors::record_stack(Host& host) {
  ProcessStacks stacks =
      host.stop().read_stacks({host.selected_thread(), Detail::kShownFrames, false});
  if (stacks.threads.empty()) return std::nullopt;
  const std::vector<Frame>& frames = stacks.threads[0].frames;
  const auto caller = std::ranges::find_if(frames, is_python);
  if (caller == frames.end()) return std::nullopt;
  std::vector<size_t> shown;
  for (auto frame = frames.begin(); frame != caller && shown.size() < kMostOriginFrames; ++frame) {
    if (!frame->folded && !frame->is_wrapper && frame->sp != frames[0].sp)
      shown.push_back(static_cast<size_t>(frame - frames.begin()));
  }
  const cpython::Object code = caller->python->code->address;
  const int64_t instruction = cpython::instruction_offset(host.stop().values().types().python(),
                                                          caller->python->address, code);
  return Record{{{std::move(stacks), std::move(shown)}}, Address(code), instruction};
}

void NativeErrors::on_throw(Address pc, Host& host) {
  const int tid = host.selected_thread();
  thrown_.erase(tid);
  Process& process = host.stop().process();
  const Registers registers = process.target().registers(tid);
  const diagnose::Exception exception =
      diagnose::read_exception(process, registers.argument(0), registers.argument(1));
  if (starts_with_any(exception.type.name, from_all_packs(&Knowledge::routine_exceptions))) return;
  std::optional<Record> record = record_stack(host);
  if (!record) return;
  record->origin.thrown_type = exception.type.name;
  record->thrown = exception.text();
  record->throw_function = pc;
  thrown_.emplace(tid, std::move(*record));
}

void NativeErrors::on_set(std::string_view function, Host& host) {
  const int tid = host.selected_thread();
  Process& process = host.stop().process();
  const Registers registers = process.target().registers(tid);
  const Address type = function == "PyErr_NoMemory" ? Address() : registers.argument(0);
  set_.erase(tid);
  if (type && type == stop_iteration_) return;
  std::optional<Record> record;
  if (const auto thrown = thrown_.find(tid); thrown != thrown_.end()) {
    Library* runtime = process.libraries().at(thrown->second.throw_function);
    const auto handled =
        runtime ? diagnose::current_exception(process, *runtime, registers) : std::nullopt;
    if (handled && handled->text() == thrown->second.thrown) record = thrown->second;
  }
  if (!record) record = record_stack(host);
  if (!record) return;
  record->type = type;
  if (function == "PyErr_SetString" || function.starts_with("PyErr_Format"))
    record->first_words = first_words_at(process.memory(), registers.argument(1));
  set_.emplace(tid, std::move(*record));
}

std::optional<NativeOrigin> NativeErrors::find(int tid, const Origin& origin) const {
  const auto found = set_.find(tid);
  if (found == set_.end()) return std::nullopt;
  const Record& record = found->second;
  const bool fits = record.code == origin.code && record.instruction == origin.instruction &&
                    (!record.type || std::ranges::count(origin.types, record.type) > 0) &&
                    contains(origin.text, record.first_words);
  if (!fits || record.origin.place.frames.value_or(std::vector<size_t>()).empty())
    return std::nullopt;
  return record.origin;
}

}  // namespace pyext::control
