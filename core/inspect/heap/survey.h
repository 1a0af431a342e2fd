#pragma once

// What holds a process's memory.
//
//   const Survey survey = take_survey(stop, {.holders = 3});
//   for (const Holder& holder : survey.holders) print(holder_line(holder));
//
// prints "1.2 GB: `losses` in evaluate (60 tensors, which keep their graphs)".

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "inspect/values/stop.h"

namespace pyext::heap {

struct SurveyOptions {
  size_t holders = 10;  // at most, for each device
  // With a budget, what frames' variables and __main__ lead to is read first.
  std::optional<std::chrono::milliseconds> time;
  std::optional<uint64_t> memory;  // of pyext's own, in bytes
  // Called now and then with the number of objects found so far.
  std::function<void(uint64_t objects)> progress;
};

// The blocks of one category on one device, such as the storage of tensors.
struct BlockTotal {
  std::string category;
  std::string device;  // empty for the memory of the process itself
  uint64_t count = 0;
  uint64_t bytes = 0;
};

struct TypeTotal {
  std::string name;
  uint64_t count = 0;
  uint64_t tracked = 0;  // how many of them the garbage collector tracks
  uint64_t bytes = 0;
};

// A variable, or a value that a path leads to from one.
struct Place {
  enum class Kind : uint8_t {
    kLocal,      // in a frame of a thread
    kSuspended,  // in a generator, a coroutine or a frame that a traceback keeps
    kGlobal,
    kNative,   // no variable leads here, but native code or the interpreter has a reference
    kGarbage,  // nothing leads here, and the collector has yet to free it
  };

  Kind kind = Kind::kNative;
  std::string path;   // `trainer.history["loss"]`; without a variable, it starts with an address
  std::string scope;  // the function or the module that has the variable
  int tid = 0;        // of a local; 0 if that is not known
  Address address;    // of the value
  std::string type;
  bool is_exact = true;  // false if the value lies beyond `path`, where no expression leads
  std::string via;       // what the variable is in, or the thread if it is not the main one
};

// What a holder's line counts.
struct Contents {
  std::string noun;  // "tensor", "dict object"
  uint64_t count = 0;
  std::string remark;  // "which keep their graphs"
};

struct Holder {
  Place place;
  std::vector<Place> shared_with;  // others that would have to let go too
  std::string device;              // empty for the memory of the process itself
  uint64_t bytes = 0;              // no two holders count the same byte
  std::optional<Contents> contents;
};

struct Survey {
  enum class Basis : uint8_t { kUnknown, kResident, kCore };
  enum class Cut : uint8_t { kNone, kTime, kMemory };

  Basis basis = Basis::kUnknown;
  uint64_t process_bytes = 0;
  std::vector<BlockTotal> blocks;  // the process's own first, and then the largest first
  std::vector<TypeTotal> types;    // the largest first
  uint64_t object_count = 0;
  uint64_t object_bytes = 0;
  std::vector<Holder> holders;  // in the order of `blocks`
  Cut cut = Cut::kNone;         // the budget that ran out, after which all figures are lower bounds
  std::vector<std::string> notes;
};

// The target must stand still. Throws an Error if it has no Python that pyext can read.
Survey take_survey(Stop& stop, const SurveyOptions& options);

// One line, with the target's text escaped.
std::string holder_line(const Holder& holder);
// "1.2 GB", in powers of 1,000.
std::string size_text(uint64_t bytes);

}  // namespace pyext::heap
