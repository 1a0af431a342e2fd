#include "inspect/values/values.h"

#include <algorithm>
#include <ranges>

#include "inspect/cpython/line_cache.h"
#include "inspect/cpython/source.h"
#include "inspect/stack/capture.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/memoryview.h"
#include "platform/memory/omitted_reads.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

// Of a deeper stack, the frames in the middle get no variables.
constexpr size_t kFramesWithLocalsAtEachEnd = 500;

std::optional<cpython::Types> types_of(const cpython::Python* python) {
  if (!python) return std::nullopt;
  return cpython::Types(*python);
}

void note_frames_without_locals(Capture& capture) {
  for (const CapturedThread& thread : capture.threads) {
    for (const PythonStack& stack : thread.python) {
      if (stack.chain.frames.size() <= 2 * kFramesWithLocalsAtEachEnd) continue;
      capture.notes.push_back(fmt::format(
          "Of a deep stack, only the innermost {0} and the outermost {0} Python frames have their "
          "variables listed. For another frame, use py-frame and py-locals.",
          kFramesWithLocalsAtEachEnd));
      return;
    }
  }
}

// Runs a reader's method for one object. However that fails, only this object is unreadable.
template <class Ask>
auto ask_pack(const Knowledge& pack, cpython::Object object, const Ask& ask) {
  try {
    return ask();
  } catch (const Interrupted&) {
    throw;
  } catch (const ReadError&) {
    throw;
  } catch (const std::exception& error) {
    log::failure(fmt::format("read an object with the {} pack", pack.name), error);
    throw ReadError(object, fmt::format("the {} pack failed: {}", pack.name, error.what()));
  }
}

void add_annotations(std::vector<Annotation> found, std::vector<FrameNotes>& notes) {
  if (!found.empty() && found.size() != notes.size()) {
    throw Error("it gave {} for {}", count_of(found.size(), "annotation"),
                count_of(notes.size(), "frame"));
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].text.empty()) notes[i].annotations.push_back(std::move(found[i]));
  }
}

[[noreturn]] void refuse_without_python() {
  throw Error("there is no Python that pyext can read in this process. See py-native-bt.");
}

}  // namespace

Values::Values(Process& process, const cpython::Python* python)
    : process_(process), types_(types_of(python)) {
  for (const Knowledge* pack : pack_knowledge()) {
    if (pack->make_reader) readers_.push_back({pack, pack->make_reader(*this)});
  }
  presenters_.attributes = [this](cpython::Object object, size_t limit) {
    return attributes(object, limit);
  };
}

cpython::Types& Values::types() {
  if (!types_) refuse_without_python();
  return *types_;
}

std::optional<std::string> Values::own_text(cpython::Object object, const cpython::Type& type) {
  for (const PackReader& each : readers_) {
    if (auto text =
            ask_pack(*each.pack, object, [&] { return each.reader->text_of(object, type); }))
      return text;
  }
  return std::nullopt;
}

std::string Values::repr(cpython::Object object, size_t length) {
  const OmittedReads omitted;
  cpython::Presenters presenters = presenters_;
  presenters.text = [&](cpython::Object part, const cpython::Type& type) {
    auto text = own_text(part, type);
    // Where a pack's text of an array would be cut, the summary is better: it starts with the
    // shape.
    const auto view = !text || shortened(*text, length) != *text ? view_of(part) : std::nullopt;
    return view ? tensor::summary(memory(), *view) : text;
  };
  return omitted.marked(cpython::repr(types(), presenters, object, length));
}

std::optional<tensor::View> Values::view_of(cpython::Object object) {
  const cpython::Type& type = types().of(object);
  if (type.derives_from("memoryview")) return tensor::from_memoryview(types().python(), object);
  for (const PackReader& each : readers_) {
    if (auto view =
            ask_pack(*each.pack, object, [&] { return each.reader->view_of(object, type); }))
      return view;
  }
  return std::nullopt;
}

std::optional<AddressRange> Values::pack_buffer_of(cpython::Object object) {
  const cpython::Type& type = types().of(object);
  for (const PackReader& each : readers_) {
    if (auto range =
            ask_pack(*each.pack, object, [&] { return each.reader->buffer_of(object, type); }))
      return range;
  }
  return std::nullopt;
}

tensor::View Values::read_array(ArrayHandle array) {
  for (const PackReader& each : readers_) {
    if (auto view = each.reader->read_array(array)) return std::move(*view);
  }
  throw Error("no pack reads a {}.", array.type);
}

Members* Values::members_of(cpython::Object object) {
  for (const PackReader& each : readers_) {
    if (Members* members =
            ask_pack(*each.pack, object, [&] { return each.reader->members_of(object); }))
      return members;
  }
  return nullptr;
}

bool Values::hashes_as_address(const cpython::Type& type) {
  return std::ranges::any_of(
      readers_, [&](const PackReader& each) { return each.reader->hashes_as_address(type); });
}

cpython::Types::Attributes Values::attributes(cpython::Object object, size_t limit) {
  for (const PackReader& each : readers_) {
    auto found = ask_pack(*each.pack, object, [&] {
      Members* members = each.reader->members_of(object);
      return members ? std::optional(members->attributes(object, limit)) : std::nullopt;
    });
    if (found) return std::move(*found);
  }
  return types().attributes(object, limit);
}

std::vector<ShownVariable> Values::locals(const cpython::Frame& frame, size_t length) {
  ReprCache cache;
  return locals(frame, length, cache);
}

std::vector<ShownVariable> Values::locals(const cpython::Frame& frame, size_t length,
                                          ReprCache& cache) {
  std::vector<ShownVariable> shown;
  try {
    auto [variables, names_not_read] = cpython::read_locals(types(), frame);
    for (cpython::Variable& variable : variables) {
      const auto [text, is_new] = cache.try_emplace(variable.value);
      if (is_new) text->second = repr(variable.value, length);
      shown.push_back({std::move(variable.name), text->second});
    }
    if (names_not_read > 0) {
      shown.push_back({"…", fmt::format("<{} not read; py-print finds any name>",
                                        count_of(names_not_read, "more name"))});
    }
  } catch (const ReadError& error) {
    shown.push_back({"variables", error.what()});
  }
  return shown;
}

std::vector<std::string> Values::kept_source(const cpython::Code& code, size_t first,
                                             size_t count) try {
  if (code.file.starts_with("<frozen ")) return {};
  for (const PackReader& each : readers_) {
    std::string text =
        ask_pack(*each.pack, code.address, [&] { return each.reader->source_of(code.file); });
    if (text.empty()) continue;
    const std::vector<std::string> lines = cpython::decode_source(std::move(text));
    const auto wanted = lines | std::views::drop(first) | std::views::take(count);
    return {wanted.begin(), wanted.end()};
  }
  return cpython::cached_lines(types().python(), code, first, count);
} catch (const Error& error) {
  log::failure("read source lines from memory", error);
  return {};
}

void Values::annotate(Conventions& conventions, std::optional<size_t> length) {
  std::vector<const PackReader*> active;
  for (const PackReader& each : readers_) {
    each.pack->run_step(conventions.notes, [&] {
      if (!each.pack->applies(process_)) return;
      each.reader->annotate(conventions);
      active.push_back(&each);
    });
  }
  conventions.annotate_python = [this, active, length, cache = std::make_shared<ReprCache>()](
                                    const std::vector<cpython::Frame>& frames,
                                    std::vector<std::string>& failures) {
    std::vector<FrameNotes> notes(frames.size());
    for (const PackReader* each : active) {
      each->pack->run_step(
          failures, [&] { add_annotations(each->reader->frame_annotations(frames), notes); });
    }
    for (size_t i = 0; length && i < frames.size(); ++i) {
      if (std::min(i, frames.size() - 1 - i) >= kFramesWithLocalsAtEachEnd) continue;
      notes[i].locals =
          std::make_shared<std::vector<ShownVariable>>(locals(frames[i], *length, *cache));
    }
    return notes;
  };
  conventions.kept_line = [this](const cpython::Frame& frame) {
    const auto lines = frame.line > 0
                           ? kept_source(*frame.code, static_cast<size_t>(frame.line) - 1, 1)
                           : std::vector<std::string>();
    return lines.empty() ? std::string() : std::string(trim(lines[0]));
  };
  conventions.reads_variables = length.has_value();
  if (length) conventions.inspectors.emplace_back(note_frames_without_locals);
  conventions.suspended_stacks = [active](Capture& capture) {
    std::vector<SuspendedFrames> stacks;
    for (const PackReader* each : active) {
      each->pack->run_step(capture.notes, [&] {
        std::ranges::move(each->reader->suspended_stacks(capture), std::back_inserter(stacks));
      });
    }
    return stacks;
  };
}

}  // namespace pyext
