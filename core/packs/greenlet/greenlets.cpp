#include "packs/greenlet/greenlets.h"

#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::greenlet {
namespace {

constexpr size_t kMostFrames = 10'000;

// PyGreenlet, after its header.
struct Body {
  cpython::Object weak_references;
  cpython::Object dict;
  Address implementation;
};

// The class greenlet::Greenlet, from its member stack_state on. Before that come:
//
//   the table of virtual functions   1 word
//   the PyGreenlet                   1 word, but not in all releases of greenlet 3.0
//   the exception state              5 words up to Python 3.10, and then 3
//   the arguments of a switch        2 words
struct SavedState {
  Address stack_start;  // null unless it is active
  Address stack_stop;   // all ones for a main greenlet
  Address stack_copy;
  uint64_t stack_saved;
  Address previous;
  cpython::Object context;
  cpython::Object top_frame;
};

}  // namespace

std::optional<Greenlet> read_greenlet(const cpython::Python& python, cpython::Object object) {
  const Address implementation = cpython::read_body<Body>(python, object).implementation;
  if (!implementation) return std::nullopt;
  const bool points_back = python.memory.read<Address>(implementation + kWord) == object;
  const uint64_t words = (points_back ? 4U : 3U) + (python.layout.minor <= 10 ? 5U : 3U);
  const auto state = python.memory.read<SavedState>(implementation + (words * kWord));
  if (!state.stack_start || !state.stack_stop) return std::nullopt;
  if (state.top_frame && cpython::type_name_of(python, state.top_frame) != "frame")
    throw ReadError(object, "a greenlet of an unknown layout");
  const bool is_main = state.stack_stop == Address(UINT64_MAX);
  return Greenlet{object,
                  is_main,
                  is_main ? state.stack_start : state.stack_stop,
                  state.top_frame,
                  {state.stack_start, state.stack_start + state.stack_saved},
                  state.stack_copy};
}

std::string name_of(cpython::Types& types, const Greenlet& greenlet) {
  constexpr size_t kLongestName = 200;
  if (greenlet.is_main) return "main";
  const cpython::Python& python = types.python();
  const cpython::Object name = types.own_attribute(greenlet.object, "name");
  if (name && cpython::has_type_flag(python, name, python.layout.type_flag.is_str))
    return cpython::read_str(python, name, kLongestName);
  const std::string& full = types.of(greenlet.object).name;
  const std::string type = full.substr(full.rfind('.') + 1);
  return type == "greenlet" || type == "Greenlet" ? "" : type;
}

void read_frames(const cpython::Python& python, cpython::FrameReader& reader,
                 const Greenlet& greenlet, std::vector<cpython::Frame>& frames) {
  using FramePointer = Remote<cpython::FrameData>;
  const cpython::Layout& layout = python.layout;
  FramePointer frame = layout.holder.frame ? python.read(greenlet.top_frame, layout.holder.frame)
                                           : FramePointer(greenlet.top_frame);
  for (size_t steps = 0; frame; frame = python.read(frame, layout.frame.previous)) {
    if (++steps > kMostFrames)
      throw Error("pyext reads at most {} frames of a greenlet", with_commas(kMostFrames));
    // From 3.12 the interpreter's entry frames lie on the native stack.
    if (greenlet.saved.contains(frame))
      frame = FramePointer(greenlet.copy + static_cast<uint64_t>(frame - greenlet.saved.start));
    if (layout.frame.owner &&
        python.read(frame, layout.frame.owner) >= layout.frame.first_entry_owner)
      continue;
    if (auto found = reader.read_frame(frame)) frames.push_back(std::move(*found));
  }
}

}  // namespace pyext::greenlet
