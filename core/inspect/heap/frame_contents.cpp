// What frames and generators hold. Up to 3.10 a frame is an object. From 3.11 it is a structure
// within a generator, within a frame object that has outlived its call, or on a thread's stack.

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "inspect/heap/object_reader.h"

namespace pyext::heap {
namespace {

constexpr uint64_t kMostFrameWords = 1 << 20;

Remote<cpython::FrameData> as_frame(Address frame) {
  return Remote<cpython::FrameData>(frame);
}

// From 3.14 a reference in a frame has tags in its low bits, and both are set for a small number.
Address referent_of(Address reference) {
  return (reference.value() & 3) == 3 ? Address() : cpython::untagged(reference);
}

}  // namespace

Address ObjectReader::code_of(Address frame) {
  return cpython::untagged(words_.read(frame, layout_.frame.code));
}

uint64_t ObjectReader::variable_count(Address frame) {
  const Address code = code_of(frame);
  uint64_t count = 0;
  for (const auto names : {layout_.code.names, layout_.code.cell_names, layout_.code.free_names})
    count += names ? item_count(words_.read(code, names)) : 0;
  return count < kMostFrameWords ? count : 0;
}

// From 3.11.
uint64_t ObjectReader::frame_size(Address frame) {
  const Address code = code_of(frame);
  const int64_t words = layout_.code.frame_words
                            ? words_.read(code, layout_.code.frame_words)
                            : int64_t{words_.read(code, layout_.code.variable_count)} +
                                  words_.read(code, layout_.code.stack_size) +
                                  (layout_.frame.variables.offset / 8);
  return static_cast<uint64_t>(std::clamp<int64_t>(words, 0, kMostFrameWords)) * kWord;
}

// Of the variables and operands that follow a frame object or a generator.
uint64_t ObjectReader::slots_size(Address object, const Shape& shape) {
  const Address frame = own_frame(object, shape);
  if (!frame) return 0;
  // Up to 3.10 the first slot is a part of the structure.
  if (layout_.minor < 11) return checked(object, (item_count(object) - 1) * kWord);
  const auto header = static_cast<uint64_t>(layout_.frame.variables.offset);
  return std::max(frame_size(frame), header) - header;
}

// The frame within an object; null if it has none, or has finished.
Address ObjectReader::own_frame(Address object, const Shape& shape) {
  if (layout_.minor < 11) return shape.kind == Shape::Kind::kFrame ? object : Address();
  if (shape.kind == Shape::Kind::kGenerator) {
    const bool has_finished =
        words_.read(object, layout_.generator.state) > layout_.generator.executing;
    return has_finished ? Address() : layout_.generator.frame.in(as(object));
  }
  const Address frame = words_.read(object, layout_.holder.frame);
  return frame > object && frame <= object + shape.basic_size ? frame : Address();
}

AddressRange ObjectReader::operands_of(Address frame) {
  const Address variables = layout_.frame.variables.in(as_frame(frame));
  const Address end = layout_.minor >= 11
                          ? frame + frame_size(frame)
                          : variables + (std::min(item_count(frame), kMostFrameWords) * kWord);
  const Address start = variables + (variable_count(frame) * kWord);
  return {start, std::clamp(end_of_operands(frame).value_or(end), start, std::max(start, end))};
}

// Up to 3.13 a frame does not record it while it runs, or calls native code.
std::optional<Address> ObjectReader::end_of_operands(Address frame) {
  const auto& layout = layout_.frame;
  if (layout.slots_used || layout.stack_depth) {
    const int count =
        words_.read(frame, layout.slots_used ? layout.slots_used : layout.stack_depth);
    const Address start = layout.slots_used ? Address(layout.variables.in(as_frame(frame)))
                                            : words_.read(frame, layout.stack_base);
    if (count < 0) return std::nullopt;
    return start + (static_cast<uint64_t>(count) * kWord);
  }
  // In 3.7 it comes two words after the locals.
  const Address end = layout.stack_end
                          ? words_.read(frame, layout.stack_end)
                          : words_.pointer(layout.locals.in(as_frame(frame)) + (2 * kWord));
  return end ? std::optional(end) : std::nullopt;
}

void ObjectReader::read_variables(Address frame, LinkSink& sink) {
  Link how{.kind = Link::Kind::kVariable, .object = code_of(frame)};
  words_.for_each_item(layout_.frame.variables.in(as_frame(frame)), variable_count(frame), kWord,
                       [&](uint64_t index, Address slot) {
                         how.index = index;
                         link_if_object(referent_of(words_.pointer(slot)), how, sink);
                       });
}

void ObjectReader::read_frame_holder(Address object, const Shape& shape, LinkSink& sink) {
  const bool is_generator = shape.kind == Shape::Kind::kGenerator;
  // The words before a frame's own data: names, a traced function, an exception being handled.
  Address end = object + shape.basic_size;
  if (layout_.minor < 11 && !is_generator) end = layout_.frame.locals.in(as_frame(object)) + kWord;
  if (layout_.minor >= 11 && is_generator) end = layout_.generator.frame.in(as(object));
  const Address weak_list =
      object + words_.read(layout_.slot.clear.in(shape.type->address) + (2 * kWord));
  for (Address at = object + layout_.object.header_size; at + kWord <= end; at = at + kWord) {
    if (at != weak_list) link_if_object(words_.pointer(at), {}, sink);
  }

  const Address frame = own_frame(object, shape);
  if (!frame || running_.contains(frame)) return;
  read_variables(frame, sink);
  if (layout_.minor >= 11) {
    link_if_object(code_of(frame), {}, sink);
    link_if_object(words_.read(frame, layout_.frame.locals), {}, sink);
    // The function comes just before the globals, but in 3.11 first.
    const Address function =
        layout_.minor == 11 ? frame : layout_.frame.globals.in(as_frame(frame)) - kWord;
    link_if_object(referent_of(words_.pointer(function)), {}, sink);
  }
  if (!end_of_operands(frame)) return;
  const AddressRange operands = operands_of(frame);
  for (Address at = operands.start; at < operands.end; at = at + kWord)
    link_if_object(referent_of(words_.pointer(at)), {}, sink);
}

}  // namespace pyext::heap
