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

inline constexpr size_t kMostHolders = 200;

struct SurveyOptions {
  size_t holders = 10;  // at most, for each device
  // With a budget, what frames' variables and __main__ lead to is read first.
  std::optional<std::chrono::milliseconds> time;
  std::optional<uint64_t> memory;  // of pyext's own, in bytes
  // The walk also ends before it takes more than this, but does nothing to save memory.
  uint64_t room = UINT64_MAX;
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
  uint64_t bytes = 0;    // the sum of sys.getsizeof(), without the blocks that packs describe
  uint64_t attribute_bytes = 0;  // from 3.11: of instances' attributes, which that leaves out
};

// A variable, or a value that a path leads to from one.
struct Place {
  enum class Kind : uint8_t {
    kLocal,      // in a frame of a thread
    kSuspended,  // in a generator, a coroutine or a frame that a traceback keeps
    kGlobal,
    kTemporary,  // an operand of a running frame, such as a list that is being built
    kThread,     // in the state of a thread, where a threading.local keeps its values
    kNative,     // no variable leads here, but native code or the interpreter has a reference
    kGarbage,    // nothing leads here, and the collector has yet to free it
    kSubject,    // within the value that the user asked about
  };

  Kind kind = Kind::kNative;
  // Such as trainer.history['loss']. Without a variable, it starts with an address. It is empty
  // for all objects of its kind together.
  std::string path;
  std::string scope;   // the function or the module that has the variable
  int tid = 0;         // of a local; 0 if that is not known
  std::string thread;  // its name, or else its id; empty for the main thread
  Address address;     // of the object at `path`
  std::string type;
  uint64_t frame_count = 1;      // of a local that counts for many calls of its function together
  bool is_exact = true;          // false if the value lies beyond `path`, where no expression leads
  std::string closure_variable;  // the name of the last cell that `path` goes through
  // For kSuspended: the one place that has the frame. Many frames need not have one.
  std::vector<Place> kept_by;
  // What has the variable: a running frame, a dict of names, a generator or a frame object.
  Address scope_address;
  // `path` as a command takes it, such as #3:self.rows. Empty until a front end has checked that.
  std::string expression;
};

// What a holder's line counts.
struct Contents {
  std::string noun;  // "tensor", "dict object"
  uint64_t count = 0;
  std::string remark;  // "which keep their graphs"
};

struct Holder {
  Place place;
  std::string device;        // empty for the memory of the process itself
  uint64_t bytes = 0;        // no two holders count the same byte
  bool is_rest = false;      // the largest parts of the value are holders of their own
  bool is_partial = false;   // a budget ran out, so it may hold more
  bool is_estimate = false;  // its size comes from the first items of a long container
  std::optional<Contents> contents;
  uint64_t shared_bytes = 0;       // the part of `bytes` that other variables lead to as well
  std::vector<Place> shared_with;  // the main ones, if that part is large
};

struct Survey {
  enum class Basis : uint8_t { kUnknown, kResident, kCore };
  enum class Cut : uint8_t { kNone, kTime, kMemory };

  Basis basis = Basis::kUnknown;
  uint64_t process_bytes = 0;
  std::vector<BlockTotal> blocks;  // the process's own first, and then the largest first
  std::vector<TypeTotal> types;    // the largest first
  uint64_t object_count = 0;
  uint64_t object_bytes = 0;    // with their attributes
  std::vector<Holder> holders;  // in the order of `blocks`
  Cut cut = Cut::kNone;         // the budget that ran out, after which all figures are lower bounds
  std::vector<std::string> notes;
};

// The target must stand still. Throws an Error if it has no Python that pyext can read.
Survey take_survey(Stop& stop, const SurveyOptions& options);

// What one value holds.
struct ValueSurvey {
  struct Share {
    std::string device;
    uint64_t alone = 0;   // what would be freed with the value
    uint64_t shared = 0;  // what else it leads to, short of modules and classes
    std::vector<Place> shared_with;
  };

  Place place;
  std::vector<Share> shares;  // the process's own first
  std::vector<Holder> parts;
  std::vector<Place> referrers;  // the nearest to a variable, each as a path to the value
  uint64_t referrer_count = 0;   // of all references to it
  std::vector<std::string> notes;
};

// `value` is a Python object or a pack's NativeObject, and the paths of its parts start with
// `expression`. Throws an Error if it is neither.
ValueSurvey survey_value(Stop& stop, Address value, const std::string& expression,
                         const SurveyOptions& options);

// Calls `visit` for each place that a report of the survey names.
void for_each_place(Survey& survey, const std::function<void(Place&)>& visit);
void for_each_place(ValueSurvey& survey, const std::function<void(Place&)>& visit);

// "1.2 GB", in powers of 1,000.
std::string size_text(uint64_t bytes);
// One line, with the target's text escaped.
std::string holder_line(const Holder& holder, std::string (*word_size)(uint64_t) = size_text);
// "`losses` in evaluate", likewise.
std::string place_text(const Place& place);
// "60 tensors, which keep their graphs"
std::string contents_text(const Contents& contents);

}  // namespace pyext::heap
