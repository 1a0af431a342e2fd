#include "packs/torch/reader.h"

#include "packs/torch/arguments.h"
#include "packs/torch/autograd/threads.h"
#include "packs/torch/compiled_code.h"
#include "packs/torch/distributed/observer.h"
#include "packs/torch/holdings.h"
#include "packs/torch/nans/guide.h"
#include "packs/torch/parameter_names.h"
#include "packs/torch/python_values.h"

namespace pyext::torch {

Reader::Reader(Values& values)
    : values_(values),
      tensors_(values.process(), values.has_python() ? &values.types() : nullptr),
      autograd_(tensors_, values.has_python() ? &values.types().python() : nullptr,
                [this](Address impl) { return parameter_name(impl); }) {
  if (values.has_python()) modules_.emplace(values.types());
}

std::optional<tensor::View> Reader::view_of(cpython::Object object, const cpython::Type& type) {
  if (!Tensors::is_tensor(type)) return std::nullopt;
  if (auto masked = masked_view(values_.types(), tensors_, object, type)) return masked;
  return tensors_.read(object, type);
}

std::optional<std::string> Reader::text_of(cpython::Object object, const cpython::Type& type) {
  return small_value_text(values_, tensors_, object, type);
}

std::optional<tensor::View> Reader::read_array(ArrayHandle array) {
  if (array.type == kStorageImpl) return tensors_.read_bytes_of(array.address);
  if (array.type != kTensorImpl) return std::nullopt;
  return tensors_.read(array.address);
}

Members* Reader::members_of(cpython::Object object) {
  return modules_ && modules_->is_module(object) ? &*modules_ : nullptr;
}

std::vector<Annotation> Reader::frame_annotations(const std::vector<cpython::Frame>& frames) {
  if (!modules_) return {};
  std::vector<Annotation> annotations;
  for (std::string& path : modules_->paths(frames))
    annotations.push_back({"module_path", std::move(path)});
  annotations.resize(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    if (std::string lines = compiled_from(values_.types(), frames, i); !lines.empty())
      annotations[i] = {std::string(kCompiledFromAnnotation), std::move(lines)};
  }
  return annotations;
}

heap::HoldingsReader* Reader::holdings_reader() {
  if (!holdings_) holdings_ = read_holdings(values_, tensors_, autograd_);
  return holdings_.get();
}

nans::Guide* Reader::nan_guide() {
  if (!nan_guide_ && values_.has_python())
    nan_guide_ = make_nan_guide(values_, tensors_, autograd_);
  return nan_guide_.get();
}

cpython::Object Reader::object_of(ArrayHandle array) {
  const bool is_readable = array.type == kTensorImpl && tensors_.has_layout();
  return is_readable ? tensors_.object_of(array.address) : cpython::Object();
}

std::string Reader::source_of(std::string_view file) {
  return fx_source(values_.types(), file);
}

void Reader::annotate(Conventions& conventions) {
  conventions.inspectors.emplace_back([this](Capture& capture) {
    autograd::annotate_threads(values_.process(), autograd_, capture);
  });
  // The diagnosis comes after the pause, and needs the groups as they were in it.
  Target& target = values_.process().target();
  const bool will_run_on = !target.stands_still() || target.answers().is_recording();
  if (values_.has_python() && will_run_on && observer().has_groups())
    conventions.inspectors.emplace_back([this](Capture& capture) { observer().inspect(capture); });
  conventions.argument_readers.emplace_back(
      [this](std::string_view signature, Address entry, const Registers& registers) {
        return tensor_arguments(tensors_, signature, entry, registers);
      });
}

distributed::Observer& Reader::observer() {
  if (!observer_) observer_ = std::make_shared<distributed::Observer>(values_, tensors_);
  return *observer_;
}

std::string Reader::parameter_name(Address impl) {
  if (!modules_) return "";
  if (!parameter_names_) parameter_names_ = find_parameter_names(values_, *modules_, tensors_);
  const auto found = parameter_names_->find(impl);
  return found == parameter_names_->end() ? "" : found->second;
}

}  // namespace pyext::torch
