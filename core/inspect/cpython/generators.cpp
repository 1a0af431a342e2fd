#include "inspect/cpython/generators.h"

#include <utility>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/objects.h"

namespace pyext::cpython {
namespace {

constexpr int64_t kInstructionSize = 2;

Object code_of(const Python& python, Remote<FrameData> frame) {
  return untagged(python.read(frame, python.layout.frame.code));
}

// The place just past the frame's last operand.
Address end_of_operands(const Python& python, Remote<FrameData> frame) {
  const auto& layout = python.layout.frame;
  if (layout.stack_end) return python.read(frame, layout.stack_end);
  if (layout.stack_depth) {
    return python.read(frame, layout.stack_base) +
           (static_cast<uint64_t>(python.read(frame, layout.stack_depth)) * kWord);
  }
  return layout.variables.in(frame) +
         (static_cast<uint64_t>(python.read(frame, layout.slots_used)) * kWord);
}

// From 3.15 the delegate has an index, or a null, above it.
Object delegate_of(const Python& python, Remote<FrameData> frame) {
  const uint64_t depth = python.layout.minor >= 15 ? 2 : 1;
  return untagged(python.memory.read<Address>(end_of_operands(python, frame) - (depth * kWord)));
}

// Up to 3.10 a frame that delegates stands just before its YIELD_FROM, to run that again.
Generator read_with_frame_object(const Python& python, Object generator) {
  const Layout& layout = python.layout;
  const auto frame = python.read(generator, layout.generator.frame_object);
  if (!frame) return {};
  if (python.read(frame, layout.frame.state) == layout.frame.executing)
    return {Generator::State::kRunning, frame, {}};
  const Object code = code_of(python, frame);
  const int64_t offset = instruction_offset(python, frame, code);
  if (offset < 0) return {Generator::State::kNew, frame, {}};
  const Address next = layout.bytes.data.in(python.read(code, layout.code.bytecode_object)) +
                       static_cast<uint64_t>(offset + kInstructionSize);
  const bool delegates = std::cmp_equal(python.memory.read<uint8_t>(next), layout.code.yield_from);
  return {Generator::State::kSuspended, frame, delegates ? delegate_of(python, frame) : Object()};
}

// In 3.11 and 3.12 a RESUME follows each yield, and its argument says what kind of yield that was.
bool resumes_after_delegating(const Python& python, Remote<FrameData> frame) {
  constexpr uint8_t kAfterYieldFrom = 2;
  const Address next = python.read(frame, python.layout.frame.instruction) + kInstructionSize;
  return python.memory.read<uint8_t>(next + 1) >= kAfterYieldFrom;
}

}  // namespace

Generator read_generator(const Python& python, Object generator) {
  const auto& layout = python.layout.generator;
  if (layout.frame_object) return read_with_frame_object(python, generator);
  const auto state = python.read(generator, layout.state);
  const auto frame = layout.frame.in(generator);
  if (state > layout.executing) return {};
  if (state == layout.executing) return {Generator::State::kRunning, frame, {}};
  if (state == layout.created) return {Generator::State::kNew, frame, {}};
  const bool delegates = python.layout.minor >= 13 ? state != layout.at_yield
                                                   : resumes_after_delegating(python, frame);
  return {Generator::State::kSuspended, frame, delegates ? delegate_of(python, frame) : Object()};
}

}  // namespace pyext::cpython
