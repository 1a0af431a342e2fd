#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "inspect/stack/stack.h"

namespace pyext {

// The user's patterns. Each is a part of a frame's function, file or library, or of its kind of
// glue, in which * and ? are wild. Neither changes the numbers of the frames.
struct FoldChoices {
  std::vector<std::string> fold;
  std::vector<std::string> keep;  // wins over `fold`
  bool keeps_wrappers = false;    // and the variables of all frames
};

// One line of a stack as it is shown.
struct Row {
  enum class Kind : uint8_t {
    kFrame,      // `frame`, whose number is `number`, unless it is glue that the user has kept
    kFold,       // `count` frames of the glue in `names`
    kRepeat,     // the `period` frames above come `count` more times
    kRecursion,  // `count` more frames, all in the functions in `names`, which were shown above
    kGap,        // frames may be missing here
  };

  Kind kind = Kind::kFrame;
  const Frame* frame = nullptr;
  size_t number = 0;
  size_t count = 0;
  size_t period = 0;
  std::vector<std::string_view> names;
  bool shows_variables = true;
};

// Every frame, numbered from `first_number`.
std::vector<Row> full_outline(std::span<const Frame> frames, size_t first_number);

// The short form: glue and wrappers become one row or none, and recursion one cycle and a count.
// Of the frames of installed packages, only the innermost shows its variables.
std::vector<Row> short_outline(std::span<const Frame> frames, const FoldChoices& choices = {});

// Threads that would be shown alike, in the order of each group's first thread.
std::vector<std::vector<const ThreadStack*>> group_threads(const ProcessStacks& process);

}  // namespace pyext
