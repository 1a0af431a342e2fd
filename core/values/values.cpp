#include "values/values.h"

#include "autograd/threads.h"
#include "base/text.h"
#include "stack/capture.h"
#include "target/omitted_reads.h"
#include "tensor/format.h"
#include "tensor/python_arrays.h"
#include "torch/arguments.h"
#include "torch/identify.h"
#include "values/reach.h"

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

[[noreturn]] void refuse_without_python() {
  throw Error("there is no Python that pyext can read in this process. See py-native-bt.");
}

}  // namespace

Values::Values(Process& process, const cpython::Python* python)
    : process_(process),
      types_(types_of(python)),
      tensors_(process, types_ ? &*types_ : nullptr),
      autograd_(tensors_, python, [this](Address impl) { return parameter_name(impl); }) {
  if (types_) modules_.emplace(*types_);
  presenters_.text = [this](cpython::Object object, const cpython::Type& type) {
    const auto view = view_of(object);
    return view ? tensor::summary(memory(), *view)
                : tensor::numpy_scalar_text(types().python(), object, type);
  };
  presenters_.attributes = [this](cpython::Object object, size_t limit) {
    return attributes(object, limit);
  };
}

cpython::Types& Values::types() {
  if (!types_) refuse_without_python();
  return *types_;
}

torch::Modules& Values::modules() {
  if (!modules_) refuse_without_python();
  return *modules_;
}

std::string Values::parameter_name(Address impl) {
  if (!has_python()) return "";
  if (!parameter_names_) parameter_names_ = reach_parameters(*this);
  const auto found = parameter_names_->find(impl);
  return found == parameter_names_->end() ? "" : found->second;
}

std::string Values::repr(cpython::Object object, size_t length) {
  const OmittedReads omitted;
  return omitted.marked(cpython::repr(types(), presenters_, object, length));
}

std::optional<tensor::View> Values::view_of(cpython::Object object) {
  const cpython::Type& type = types().of(object);
  if (torch::Tensors::is_tensor(type)) return tensors_.read(object, type);
  return tensor::from_python(types().python(), object, type);
}

cpython::Types::Attributes Values::attributes(cpython::Object object, size_t limit) {
  return modules().is_module(object) ? modules().attributes(object, limit)
                                     : types().attributes(object, limit);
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
  const bool has_torch = torch::find_c10(process_) != nullptr;
  conventions.annotate_python = [this, has_torch, length, cache = std::make_shared<ReprCache>()](
                                    const std::vector<cpython::Frame>& frames) {
    std::vector<FrameNotes> notes(frames.size());
    const std::vector<std::string> paths =
        has_torch ? modules().paths(frames) : std::vector<std::string>();
    for (size_t i = 0; i < frames.size(); ++i) {
      if (has_torch) notes[i].label = paths[i];
      if (length && std::min(i, frames.size() - 1 - i) < kFramesWithLocalsAtEachEnd) {
        notes[i].locals =
            std::make_shared<std::vector<ShownVariable>>(locals(frames[i], *length, *cache));
      }
    }
    return notes;
  };
  if (length) conventions.inspectors.emplace_back(note_frames_without_locals);
  if (!has_torch) return;
  conventions.inspectors.emplace_back(
      [this](Capture& capture) { autograd::annotate_threads(process_, autograd_, capture); });
  conventions.arguments = [this](std::string_view signature, Address entry,
                                 const Registers& registers) {
    return torch::tensor_arguments(tensors_, signature, entry, registers);
  };
}

}  // namespace pyext
