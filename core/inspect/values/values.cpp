#include "inspect/values/values.h"

#include <algorithm>

#include "inspect/stack/capture.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/memoryview.h"
#include "platform/memory/omitted_reads.h"
#include "support/best_effort.h"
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

std::vector<FrameNotes> with_annotations(const std::vector<ValueReader*>& readers,
                                         const std::vector<cpython::Frame>& frames,
                                         std::vector<std::string>& failures) {
  std::vector<FrameNotes> notes(frames.size());
  for (ValueReader* reader : readers) {
    std::vector<Annotation> found;
    best_effort("label the Python frames", failures,
                [&] { found = reader->frame_annotations(frames); });
    for (size_t i = 0; i < std::min(found.size(), notes.size()); ++i) {
      if (!found[i].text.empty()) notes[i].annotations.push_back(std::move(found[i]));
    }
  }
  return notes;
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
  presenters_.text = [this](cpython::Object object, const cpython::Type& type) {
    return own_text(object, type);
  };
  presenters_.attributes = [this](cpython::Object object, size_t limit) {
    return attributes(object, limit);
  };
}

cpython::Types& Values::types() {
  if (!types_) refuse_without_python();
  return *types_;
}

std::optional<std::string> Values::own_text(cpython::Object object, const cpython::Type& type) {
  if (const auto view = view_of(object)) return tensor::summary(memory(), *view);
  for (const PackReader& each : readers_) {
    if (auto text = each.reader->text_of(object, type)) return text;
  }
  return std::nullopt;
}

std::string Values::repr(cpython::Object object, size_t length) {
  const OmittedReads omitted;
  return omitted.marked(cpython::repr(types(), presenters_, object, length));
}

std::optional<tensor::View> Values::view_of(cpython::Object object) {
  const cpython::Type& type = types().of(object);
  if (type.derives_from("memoryview")) return tensor::from_memoryview(types().python(), object);
  for (const PackReader& each : readers_) {
    if (auto view = each.reader->view_of(object, type)) return view;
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
    if (Members* members = each.reader->members_of(object)) return members;
  }
  return nullptr;
}

bool Values::hashes_as_address(const cpython::Type& type) {
  return std::ranges::any_of(
      readers_, [&](const PackReader& each) { return each.reader->hashes_as_address(type); });
}

cpython::Types::Attributes Values::attributes(cpython::Object object, size_t limit) {
  Members* members = members_of(object);
  return members ? members->attributes(object, limit) : types().attributes(object, limit);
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

void Values::annotate(Conventions& conventions, std::optional<size_t> length) {
  std::vector<ValueReader*> active;
  for (const PackReader& each : readers_) {
    if (each.pack->applies(process_)) active.push_back(each.reader.get());
  }
  conventions.annotate_python = [this, active, length, cache = std::make_shared<ReprCache>()](
                                    const std::vector<cpython::Frame>& frames,
                                    std::vector<std::string>& failures) {
    std::vector<FrameNotes> notes = with_annotations(active, frames, failures);
    for (size_t i = 0; length && i < frames.size(); ++i) {
      if (std::min(i, frames.size() - 1 - i) >= kFramesWithLocalsAtEachEnd) continue;
      notes[i].locals =
          std::make_shared<std::vector<ShownVariable>>(locals(frames[i], *length, *cache));
    }
    return notes;
  };
  if (length) conventions.inspectors.emplace_back(note_frames_without_locals);
  for (ValueReader* each : active) {
    conventions.stack_sources.emplace_back([each] { return each->suspended_stacks(); });
    each->annotate(conventions);
  }
}

}  // namespace pyext
