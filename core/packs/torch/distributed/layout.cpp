#include "packs/torch/distributed/layout.h"

#include <string_view>

namespace pyext::torch::distributed {
namespace {

class LayoutNumbers {
 public:
  explicit LayoutNumbers(const std::map<std::string, uint16_t>& numbers) : numbers_(numbers) {}

  template <class Owner, class T>
  void get(const char* key, Field<Owner, T>& field) const {
    if (const auto found = numbers_.find(key); found != numbers_.end()) field = {found->second};
  }
  void get(const char* key, uint64_t& size) const {
    if (const auto found = numbers_.find(key); found != numbers_.end()) size = found->second;
  }

 private:
  const std::map<std::string, uint16_t>& numbers_;
};

void get_group_fields(const LayoutNumbers& numbers, Layout& l) {
  numbers.get("group.rank", l.group.rank);
  numbers.get("group.size", l.group.size);
  numbers.get("group.description", l.group.description);
  numbers.get("group.backends_by_device", l.group.backends_by_device);
  numbers.get("group.backends_by_type", l.group.backends_by_type);
  numbers.get("backend.rank", l.backend.rank);
  numbers.get("backend.size", l.backend.size);
  numbers.get("backend.name", l.backend.name);
  numbers.get("backend.description", l.backend.description);
  numbers.get("gloo.group_id", l.gloo.group_id);
  numbers.get("gloo.tags", l.gloo.tags);
  numbers.get("gloo.sequence", l.gloo.sequence);
  numbers.get("gloo.queue", l.gloo.queue);
  numbers.get("gloo.running", l.gloo.running);
  numbers.get("gloo.status", l.gloo.status);
  numbers.get("gloo.options", l.gloo.options);
  numbers.get("gloo.contexts", l.gloo.contexts);
  numbers.get("nccl.group_id", l.nccl.group_id);
  numbers.get("nccl.sequence", l.nccl.sequence);
  numbers.get("nccl.p2p_sequence", l.nccl.p2p_sequence);
  numbers.get("nccl.status", l.nccl.status);
  numbers.get("status.enqueued", l.status.enqueued);
  numbers.get("status.completed", l.status.completed);
  numbers.get("status.enqueued_name", l.status.enqueued_name);
  numbers.get("hook.callbacks", l.hook.callbacks);
  numbers.get("hook.group", l.hook.group);
  numbers.get("hook.group_id", l.hook.group_id);
  numbers.get("hook.sequence", l.hook.sequence);
  numbers.get("options.timeout", l.timeout);
}

void get_work_fields(const LayoutNumbers& numbers, Layout& l) {
  numbers.get("work.condition", l.work.condition);
  numbers.get("work.completed", l.work.completed);
  numbers.get("work.exception", l.work.exception);
  numbers.get("work.type", l.work.type);
  numbers.get("async_work.size", l.async_work.size);
  numbers.get("async_work.sequence", l.async_work.sequence);
  numbers.get("async_work.trace_id", l.async_work.trace_id);
  numbers.get("async_work.timeout", l.async_work.timeout);
  numbers.get("async_work.title", l.async_work.title);
  numbers.get("async_work.outputs", l.async_work.outputs);
  numbers.get("async_work.future", l.async_work.future);
  numbers.get("send_work.tensor", l.send_work.tensor);
  numbers.get("send_work.buffer", l.send_work.buffer);
  numbers.get("send_work.sequence", l.send_work.sequence);
  numbers.get("recv_work.tensor", l.recv_work.tensor);
  numbers.get("recv_work.buffer", l.recv_work.buffer);
  numbers.get("recv_work.sequence", l.recv_work.sequence);
}

void get_wait_fields(const LayoutNumbers& numbers, Layout& l) {
  numbers.get("gloo.threads", l.gloo.threads);
  numbers.get("reduce_op.size", l.reduce_op_size);
  numbers.get("wrapper.backend", l.wrapper.backend);
  numbers.get("wrapper.checker", l.wrapper.checker);
  numbers.get("future.callbacks", l.future.callbacks);
  numbers.get("future.callback_size", l.future.callback_size);
  numbers.get("store.inner", l.store.inner);
  numbers.get("store.port", l.store.port);
  numbers.get("store.path", l.store.path);
}

void get_recorder_fields(const LayoutNumbers& numbers, Layout& l) {
  numbers.get("recorder.enabled", l.recorder.enabled);
  numbers.get("recorder.entries", l.recorder.entries);
  numbers.get("recorder.capacity", l.recorder.capacity);
  numbers.get("recorder.mutex", l.recorder.mutex);
  numbers.get("recorder.id", l.recorder.id);
  numbers.get("recorder.epoch", l.recorder.epoch);
  numbers.get("recorder.serves_gloo", l.recorder.serves_gloo);
  numbers.get("recorder.members", l.recorder.members);
  numbers.get("entry.size", l.entry.size);
  numbers.get("entry.rank_size", l.entry.rank_size);
  numbers.get("entry.id", l.entry.id);
  numbers.get("entry.epoch", l.entry.epoch);
  numbers.get("entry.group_id", l.entry.group_id);
  numbers.get("entry.group", l.entry.group);
  numbers.get("entry.sequence", l.entry.sequence);
  numbers.get("entry.title", l.entry.title);
  numbers.get("entry.traceback", l.entry.traceback);
  numbers.get("entry.end_event", l.entry.end_event);
  numbers.get("entry.created", l.entry.created);
  numbers.get("entry.is_p2p", l.entry.is_p2p);
  numbers.get("entry.completed", l.entry.completed);
  numbers.get("entry.input_ranks", l.entry.input_ranks);
  numbers.get("entry.input_dtypes", l.entry.input_dtypes);
  numbers.get("entry.output_ranks", l.entry.output_ranks);
  numbers.get("entry.output_dtypes", l.entry.output_dtypes);
  numbers.get("entry.sizes", l.entry.sizes);
  numbers.get("entry.retired", l.entry.retired);
  numbers.get("label.size", l.label.size);
  numbers.get("label.name", l.label.name);
  numbers.get("label.description", l.label.description);
  numbers.get("traceback.frames", l.traceback.frames);
  numbers.get("frame.size", l.traceback.frame_size);
  numbers.get("frame.code", l.traceback.code);
  numbers.get("frame.offset", l.traceback.offset);
}

}  // namespace

Layout make_layout(const std::map<std::string, uint16_t>& numbers) {
  Layout layout;
  get_group_fields(LayoutNumbers(numbers), layout);
  get_work_fields(LayoutNumbers(numbers), layout);
  get_wait_fields(LayoutNumbers(numbers), layout);
  get_recorder_fields(LayoutNumbers(numbers), layout);
  constexpr std::string_view kType = "type.";
  for (const auto& [key, number] : numbers) {
    if (key.starts_with(kType)) layout.operation_types[number] = key.substr(kType.size());
  }
  return layout;
}

}  // namespace pyext::torch::distributed
