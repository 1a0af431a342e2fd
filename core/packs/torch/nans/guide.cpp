#include "packs/torch/nans/guide.h"

#include <algorithm>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/values/stop.h"
#include "packs/torch/autograd/engine.h"
#include "packs/torch/autograd/saved_tensors.h"
#include "packs/torch/identify.h"
#include "packs/torch/modules.h"
#include "packs/torch/nans/checkpoints.h"
#include "packs/torch/nans/operators.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

using cpython::Object;
using nans::Role;
using SavedKind = nans::SavedArray::Kind;

constexpr size_t kMostModuleParts = 100'000;

// These follow members that the layout has, in every release. A TensorImpl has its version counter
// two words after its AutogradMeta, and the count follows the virtual table and the references. An
// AutogradMeta has its output's number after requires_grad and two more flags.
constexpr uint64_t kCounterAfterMeta = 2 * kWord;
constexpr uint64_t kVersionInCounter = 2 * kWord;
constexpr uint64_t kOutputAfterFlag = 4;

class NanGuide final : public nans::Guide {
 public:
  NanGuide(Values& values, Tensors& tensors, autograd::Reader& autograd)
      : values_(values),
        types_(values.types()),
        tensors_(tensors),
        autograd_(autograd),
        modules_(types_),
        saved_(values.process(), tensors, &types_),
        checkpoints_(types_, tensors, saved_, modules_) {}

  std::optional<tensor::View> elements_of(Object object, const cpython::Type& type) override {
    if (!Tensors::is_tensor(type)) return std::nullopt;
    const Object local = types_.own_attribute(object, "_local_tensor");
    if (!local || !Tensors::is_tensor(types_.of(local))) return std::nullopt;
    const tensor::View whole = tensors_.read(object, type);
    if (whole.has_values()) return std::nullopt;
    // The result of a collective is wrapped once more.
    const Object result = types_.of(local).name == "AsyncCollectiveTensor"
                              ? types_.own_attribute(local, "elem")
                              : Object();
    tensor::View shard = tensors_.read(tensors_.impl_of(result ? result : local));
    shard.kind = "local shard of " + type.name;
    shard.requires_grad = whole.requires_grad;
    shard.grad_fn = whole.grad_fn;
    shard.node = whole.node;
    shard.grad = whole.grad;
    return shard;
  }

  ArrayHandle handle_of(Object object, const cpython::Type& type) override {
    return Tensors::is_tensor(type) ? ArrayHandle{kTensorImpl, tensors_.impl_of(object)}
                                    : ArrayHandle{};
  }

  std::optional<std::vector<nans::ModulePart>> parts_of(Object object) override {
    if (!modules_.is_module(object)) return std::nullopt;
    const cpython::Python& python = types_.python();
    std::vector<nans::ModulePart> parts;
    for (const auto& [name, role] :
         {std::pair("_parameters", Role::kParameter), std::pair("_buffers", Role::kBuffer),
          std::pair("_modules", Role::kModule)}) {
      const Object dict = types_.own_attribute(object, name);
      if (!dict || !types_.of(dict).derives_from("dict")) continue;
      for (const auto& [key, value] :
           cpython::mapping_items(types_, dict, kMostModuleParts).found) {
        if (!types_.of(value).derives_from("NoneType"))
          parts.push_back({cpython::read_str(python, key), value, role});
      }
    }
    return parts;
  }

  std::optional<nans::StandIn> stand_in_of(Object object, const cpython::Type& type) override {
    if (type.name != "FSDPParam") return std::nullopt;
    const Object gathered = types_.own_attribute(object, "_unsharded_param");
    const ArrayHandle array = gathered ? handle_of(gathered, types_.of(gathered)) : ArrayHandle{};
    if (!array) return std::nullopt;
    return nans::StandIn{array, types_.own_attribute(object, "sharded_param")};
  }

  // An operator that works in place gives its tensor a new grad_fn at once. The other views of that
  // memory get theirs only when they are next used.
  std::optional<nans::Output> output_in(ArrayHandle array) override {
    if (array.type != kTensorImpl) return std::nullopt;
    const Layout& layout = tensors_.layout();
    const auto meta = memory().read(Remote<TensorImpl>(array.address), layout.tensor.autograd);
    const bool is_view =
        tensors_.rtti().type_of(meta).is_a("torch::autograd::DifferentiableViewMeta");
    if (is_view && was_written(array)) return std::nullopt;
    return nans::Output{
        memory().read(meta, layout.autograd.grad_fn),
        memory().read<uint32_t>(layout.autograd.requires_grad.in(meta) + kOutputAfterFlag)};
  }

  bool was_written(ArrayHandle array) override {
    if (array.type != kTensorImpl) return false;
    const auto counter = memory().read<Address>(
        tensors_.layout().tensor.autograd.in(Remote<TensorImpl>(array.address)) +
        kCounterAfterMeta);
    return !tensors_.rtti().type_of(counter).is_a("c10::VariableVersion::VersionCounter") ||
           memory().read<uint32_t>(counter + kVersionInCounter) != 0;
  }

  std::optional<nans::Node> node_at(Address address) override {
    const EngineLayout& layout = autograd_.layout();
    const Remote<Node> remote(address);
    const DynamicType& type = tensors_.rtti().type_of(address);
    if (type.is_a("torch::autograd::AccumulateGrad")) {
      return nans::Node{.name = type.name,
                        .sequence = UINT64_MAX,
                        .leaf = {kTensorImpl, memory().read(remote, layout.node.variable)}};
    }
    const autograd::Node read = autograd_.node(address);
    // A Function that is written in Python may have the name of one of torch's own.
    const std::string_view known =
        type.name.starts_with("torch::autograd::generated::") ? read.name : std::string_view();
    nans::Node node{.name = read.name, .sequence = read.sequence_nr, .traits = traits_of(known)};
    if (read.forward) node.line = fmt::format("{}:{}", read.forward->file, read.forward->line);
    Address edge = memory().read(remote, layout.node.edges).begin;
    for (const Address next : autograd_.next_nodes(address)) {
      node.inputs.push_back({next, memory().read(Remote<Edge>(edge), layout.edge.input)});
      edge = edge + layout.edge.size;
    }
    const autograd::Saved saved = saved_.of(address);
    add_checkpoint(saved, node);
    // CopySlices wraps the node of an operator that has changed a view.
    node.traits.is_opaque =
        saved.context || (known.empty() && type.name != "torch::autograd::CopySlices");
    add_saved(saved, known, node);
    return node;
  }

  nans::RunningPasses running_passes(Stop& stop) override {
    if (!find_c10(stop.process()) || !tensors_.has_layout()) return {};
    const Capture threads = capture(stop.process(), stop.installation(), {}, std::nullopt);
    const autograd::State state = autograd::read_state(stop.process(), autograd_, threads);
    nans::RunningPasses passes;
    const auto add_tasks = [&](const std::vector<autograd::Task>& tasks) {
      for (const autograd::Task& task : tasks) passes.pending.insert(task.node.address);
    };
    for (const autograd::Running& running : state.running) add_tasks(running.tasks);
    for (const autograd::Queue& queue : state.queues) add_tasks(queue.tasks);
    for (const autograd::Waiting& waiting : state.waiting) {
      for (const autograd::WaitingNode& each : waiting.nodes)
        passes.pending.insert(each.node.address);
      std::ranges::copy(autograd_.roots(waiting.graph_task), std::back_inserter(passes.roots));
    }
    if (!state.is_idle()) {
      passes.gaps.emplace_back(
          "Backward is running. The gradients on their way between its nodes were not checked.");
    }
    return passes;
  }

 private:
  Memory& memory() { return values_.memory(); }

  void add_checkpoint(const autograd::Saved& saved, nans::Node& node) try {
    if (const Object function = checkpoints_.function_of(saved.context)) {
      node.is_checkpoint = true;
      node.module = checkpoints_.module_behind(function);
    }
    if (saved.pack_hooks.empty()) return;
    for (const Address input : checkpoints_.inputs_behind(saved.pack_hooks.front()))
      node.saved.push_back({{kTensorImpl, input}, SavedKind::kCheckpointInput});
  } catch (const ReadError& error) {
    log::failure("read a checkpoint", error);
  }

  // A batch norm saves the statistics of its batch as outputs. In evaluation those are empty.
  enum class Mode : uint8_t { kUnknown, kTraining, kEvaluation };
  Mode mode_of(const autograd::Saved& saved) {
    Mode mode = Mode::kUnknown;
    for (const autograd::SavedTensor& each : saved.tensors) {
      if (!each.is_output) continue;
      if (tensors_.read(each.impl).count() > 0) return Mode::kTraining;
      mode = Mode::kEvaluation;
    }
    return mode;
  }

  SavedKind kind_of_output(const autograd::SavedTensor& saved, std::string_view name) {
    if (was_written({kTensorImpl, saved.impl})) return SavedKind::kChanged;
    return saves_its_result(name) ? SavedKind::kResult : SavedKind::kByProduct;
  }

  void add_saved(const autograd::Saved& saved, std::string_view name, nans::Node& node) {
    const bool saves_intermediates = node.traits.is_opaque && !node.is_checkpoint;
    bool may_update = false;
    if (has_running_statistics(name)) {
      const Mode mode = mode_of(saved);
      may_update = mode != Mode::kEvaluation;
      if (mode != Mode::kTraining) node.inputs.emplace_back();
    }
    for (const autograd::SavedTensor& each : saved.tensors) {
      if (each.is_output && saves_scratch_memory(name)) continue;
      SavedKind kind = saves_intermediates ? SavedKind::kInputOrIntermediate : SavedKind::kInput;
      if (each.is_output) {
        kind = kind_of_output(each, name);
      } else if (may_update && tensors_.read(each.impl).shape.size() == 1) {
        kind = SavedKind::kChanged;
      }
      node.saved.push_back({{kTensorImpl, each.impl}, kind});
    }
    node.objects = saved.packed;
    if (saved.context) node.objects.push_back(saved.context);
    node.packed = saved.packed.size();
    node.is_complete = saved.is_complete;
    node.is_released =
        saved.is_complete && saved.tensors.empty() && saved.packed.empty() && always_saves(name);
  }

  Values& values_;
  cpython::Types& types_;
  Tensors& tensors_;
  autograd::Reader& autograd_;
  Modules modules_;
  autograd::SavedTensors saved_;
  Checkpoints checkpoints_;
};

}  // namespace

std::unique_ptr<nans::Guide> make_nan_guide(Values& values, Tensors& tensors,
                                            autograd::Reader& autograd) {
  return std::make_unique<NanGuide>(values, tensors, autograd);
}

}  // namespace pyext::torch
