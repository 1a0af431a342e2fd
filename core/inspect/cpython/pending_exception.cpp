#include "inspect/cpython/pending_exception.h"

#include <algorithm>

#include "inspect/cpython/line_cache.h"
#include "inspect/cpython/line_table.h"
#include "inspect/cpython/objects.h"

namespace pyext::cpython {
namespace {

constexpr size_t kMostExceptionStates = 1000;
constexpr size_t kLongestTraceback = 2000;

// What follows the header of a traceback object, in every release.
struct TracebackEntry {
  Object next;
  Object frame;
  int32_t instruction = 0;
  int32_t line = 0;  // -1 until Python has needed it
};

bool is_exception_object(const Python& python, Object object) {
  return object && type_name_of(python, object) != "NoneType";
}

// Each running generator has a state of its own. The value comes just before the link, and before
// 3.11 the traceback stands between them.
Object handled_by_thread(const Python& python, Remote<ThreadState> thread) {
  const Layout& layout = python.layout;
  const uint64_t back = layout.minor < 11 ? 2 * kWord : kWord;
  auto state = python.read(thread, layout.thread.exception_state);
  for (size_t i = 0; state && i < kMostExceptionStates; ++i) {
    const Address link = layout.exception_state.previous.in(state);
    const auto value = python.memory.read<Object>(link - back);
    if (is_exception_object(python, value)) return value;
    state = python.read(state, layout.exception_state.previous);
  }
  return {};
}

}  // namespace

Object pending_exception(const Python& python, const Runtime& runtime) {
  // The oldest thread of the oldest interpreter.
  if (runtime.interpreters.empty() || runtime.interpreters.back().threads.empty()) return {};
  if (const Object handled =
          handled_by_thread(python, runtime.interpreters.back().threads.back().address))
    return handled;
  const Object last = module_variable(python, "sys", "last_value");
  return is_exception_object(python, last) ? last : Object();
}

Remote<FrameData> data_of_frame(const Python& python, Object frame) {
  return python.layout.minor < 11 ? Remote<FrameData>(Address(frame))
                                  : python.read(frame, python.layout.holder.frame);
}

std::vector<Frame> raising_frames(const Python& python, Object exception) {
  const Layout& layout = python.layout;
  // The traceback comes just before the context.
  const Address context = layout.holder.exception_context.in(exception);
  FrameReader reader(python);
  std::vector<Frame> frames;
  auto next = python.memory.read<Object>(context - kWord);
  for (size_t i = 0; next && i < kLongestTraceback && type_name_of(python, next) == "traceback";
       ++i) {
    const auto entry = read_body<TracebackEntry>(python, next);
    next = entry.next;
    auto frame = reader.read_frame(data_of_frame(python, entry.frame));
    if (!frame) continue;
    const Code& code = *frame->code;
    frame->line = entry.line >= 0 ? entry.line
                                  : line_at(layout.minor, bytes_of(code.line_table),
                                            code.first_line, entry.instruction);
    frames.push_back(std::move(*frame));
  }
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace pyext::cpython
