#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "inspect/stack/stack.h"
#include "inspect/symbols/libraries.h"

namespace pyext {

struct Capture;
namespace cpython {
class Sources;
}  // namespace cpython

// Frames that only pass a call on. A frame matches if its short name or its library's file name
// starts with one of the prefixes.
struct GlueRule {
  std::string_view glue;  // completes "… 6 frames of"
  std::vector<std::string_view> functions;
  std::vector<std::string_view> libraries;
  // Scripts pass frames' numbers to py-frame. So a rule that a release did not have must set this.
  bool keeps_numbers = false;
};

// Python frames that only pass a call on. A frame matches if its file's path has one of the parts,
// and its function, with or without its class, is one of those listed, if any are.
struct WrapperRule {
  std::string_view glue;
  std::vector<std::string_view> files;
  std::vector<std::string_view> functions;
};

// Marks a frame of generated code, with the lines of the user that it was made from.
inline constexpr std::string_view kCompiledFromAnnotation = "compiled_from";

struct FrameNotes {
  Annotations annotations;
  Locals locals;
};

// A SuspendedStack before its frames have been named.
struct SuspendedFrames {
  std::string kind;
  std::string name;
  int tid = 0;
  std::vector<cpython::Frame> frames;  // innermost first
  std::string why_cut;                 // empty if all of its frames were read
  std::vector<FrameNotes> notes;       // the capture adds one for each frame, or none
  Address id;
  Awaited awaited;
};

// What the stack code needs to know about particular libraries. It comes from the packs.
struct Conventions {
  std::vector<GlueRule> glue;
  // Each may give a native site a better name, before the glue rules see it.
  std::vector<std::function<void(Site&, Library&)>> renamers;
  // Each may rename a native site by its source file, or lead it to the file that was generated
  // from.
  std::vector<std::function<void(Site&, cpython::Sources&)>> relocators;
  std::vector<WrapperRule> wrappers;
  // The line of a frame whose code is in no file; empty if the program does not keep it either.
  std::function<std::string(const cpython::Frame&)> kept_line;
  // See Knowledge::team_runtimes.
  std::vector<std::string_view> team_runtimes;
  // Gives the annotations and variables of each frame of a thread state, and adds to `notes` what
  // it could not read. It runs while the target stands still.
  std::function<std::vector<FrameNotes>(const std::vector<cpython::Frame>&,
                                        std::vector<std::string>& notes)>
      annotate_python;
  // Gives the stacks that belong to no thread. It runs while the target stands still, and only if
  // all threads are captured.
  std::function<std::vector<SuspendedFrames>(Capture&)> suspended_stacks;
  // Whether annotate_python reads variables, and whether it is then asked about more than the first
  // few suspended stacks that stand at the same lines.
  bool reads_variables = false;
  bool reads_variables_of_alike = false;
  // Each may add to a capture, while the target still stands.
  std::vector<std::function<void(Capture&)>> inspectors;
  // Each may give arguments of a thread's innermost function, whose code starts at `entry`.
  using ArgumentReader = std::function<std::vector<ShownVariable>(std::string_view signature,
                                                                  Address entry, const Registers&)>;
  std::vector<ArgumentReader> argument_readers;
  // On the packs that failed while these conventions were collected.
  std::vector<std::string> notes;
};

// std::function, std::thread and the like. A pack's rule for the same frame wins over it.
GlueRule cxx_library_glue();

// A native site in `library` with this demangled name, its short form and its kind of glue.
void name_site(Site& site, std::string demangled, Library& library, const Library* interpreter,
               const Conventions& conventions);

}  // namespace pyext
