// Prints the section "distributed" of the layout of the PyTorch whose headers it is compiled
// against. `pyext layout` builds it with -fno-access-control. A member that a release lacks is left
// out.
//
// The headers of gloo, NCCL and CUDA are seldom installed, and torch's classes only point to their
// types. So `pyext layout` puts an empty file in the place of each header that
// core/packs/torch/probe.cpp lists, and this file declares what torch's headers need of them.

#define USE_C10D_GLOO
#define USE_C10D_NCCL

// In the place of ATen/ATen.h, which takes twice as long to compile.
#include <ATen/Context.h>
#include <ATen/DeviceGuard.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/tensor.h>
#include <ATen/record_function.h>
#include <c10/util/Logging.h>
#include <torch/custom_class.h>

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <thread>

namespace gloo {
struct Context {
  void setTimeout(std::chrono::milliseconds);
};
namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport
namespace rendezvous {
struct Store {
  virtual void set(const std::string&, const std::vector<char>&);
  virtual std::vector<char> get(const std::string&);
  virtual void wait(const std::vector<std::string>&);
  virtual void wait(const std::vector<std::string>&, const std::chrono::milliseconds&);
};
}  // namespace rendezvous
}  // namespace gloo

namespace c10::cuda {
class CUDAStream {};
struct CUDAEvent {};
struct MemPool {};
}  // namespace c10::cuda

namespace at::cuda {
using namespace c10::cuda;
}  // namespace at::cuda

#define NCCL_CONFIG_INITIALIZER \
  {                             \
  }
#define NCCL_SPLIT_NOCOLOR -1
enum ncclResult_t { ncclSuccess, ncclSystemError, ncclInvalidUsage, ncclInProgress };
using ncclComm_t = struct ncclComm*;
using ncclRedOp_t = int;
struct ncclUniqueId {};
struct ncclConfig_t {
  const char* netName;
};
ncclResult_t ncclCommInitRank(...);
ncclResult_t ncclCommDestroy(...);

namespace c10d {
class NCCLComm;
struct Reducer {
  bool ddp_graph_static();
  long num_iterations_;
};
struct Timer {
  enum class Event {};
};
namespace intra_node_comm {
struct IntraNodeComm : c10::intrusive_ptr_target {};
}  // namespace intra_node_comm
}  // namespace c10d

#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupWrapper.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#if __has_include(<torch/csrc/distributed/c10d/FlightRecorder.hpp>)
#include <torch/csrc/distributed/c10d/FlightRecorder.hpp>
// It became a template when gloo began to use it. The type of event makes no difference here.
template <template <class> class Template>
Template<c10::Event>* recorder_type();
template <class Plain>
Plain* recorder_type();
using Recorder = std::remove_pointer_t<decltype(recorder_type<c10d::FlightRecorder>())>;
#else
// This spelling passes the empty file by.
#include <torch/csrc/jit/../distributed/c10d/NCCLUtils.hpp>
using Recorder = c10d::NCCLTraceBuffer;
#endif

#if !defined(WITHOUT_NCCL) && __has_include(<torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#define WITH_NCCL
#endif

#if __has_include(<torch/csrc/distributed/c10d/hooks/FlightRecorderHook.hpp>)
#include <torch/csrc/distributed/c10d/hooks/FlightRecorderHook.hpp>
#define WITH_HOOK
#endif

// Prints `value`, an expression of `object`, if that compiles for the type.
#define NUMBER(name, type, value)                                                     \
  []<class T>(T& object) {                                                            \
    if constexpr (requires { value; }) number(name, static_cast<std::size_t>(value)); \
  }(*reinterpret_cast<type*>(room.data()))
#define PLACE(name, type, part) \
  NUMBER(name, type, reinterpret_cast<const char*>(&(part)) - room.data())
#define FIELD(name, type, member) PLACE(name, type, object.member)

namespace {

alignas(64) std::array<char, 1 << 16> room;
const char* separator = "";

void number(const char* name, unsigned long long value) {
  std::printf("%s\"%s\": %llu", separator, name, value);
  separator = ", ";
}

template <class>
constexpr bool kIsTemplate = false;
template <template <class> class Template, class T>
constexpr bool kIsTemplate<Template<T>> = true;

void recorder() {
  FIELD("recorder.enabled", Recorder, enabled_);
  FIELD("recorder.entries", Recorder, entries_);
  FIELD("recorder.capacity", Recorder, max_entries_);
  FIELD("recorder.mutex", Recorder, mutex_);
  FIELD("recorder.id", Recorder, id_);
  FIELD("recorder.epoch", Recorder, reset_epoch_);
  number("recorder.serves_gloo", kIsTemplate<Recorder>);
  FIELD("recorder.members", Recorder, pg_name_to_ranks_);

  using Entry = Recorder::Entry;
  number("entry.size", sizeof(Entry));
  FIELD("entry.id", Entry, id_);
  FIELD("entry.epoch", Entry, reset_epoch_);
  FIELD("entry.group_id", Entry, pg_id_);
  FIELD("entry.group", Entry, pg_name_);
  FIELD("entry.sequence", Entry, collective_seq_id_);
  FIELD("entry.title", Entry, profiling_name_);
  FIELD("entry.traceback", Entry, traceback_);
  FIELD("entry.end_event", Entry, end_);
  FIELD("entry.created", Entry, time_created_);
  FIELD("entry.is_p2p", Entry, isP2P_);
  FIELD("entry.completed", Entry, time_discovered_completed_);
  FIELD("entry.input_ranks", Entry, input_dims_);
  FIELD("entry.input_dtypes", Entry, input_dtypes_);
  FIELD("entry.output_ranks", Entry, output_dims_);
  FIELD("entry.output_dtypes", Entry, output_dtypes_);
  FIELD("entry.sizes", Entry, sizes_);
  FIELD("entry.retired", Entry, retired_);
  NUMBER("entry.rank_size", Entry, sizeof(object.input_dims_[0]));

  using Label = decltype(Entry::pg_name_);
  number("label.size", sizeof(Label));
  PLACE("label.name", Label, std::get<0>(object));
  PLACE("label.description", Label, std::get<1>(object));

  FIELD("traceback.frames", torch::CapturedTraceback, frames_);
  number("frame.size", sizeof(torch::CapturedTraceback::PyFrame));
  FIELD("frame.code", torch::CapturedTraceback::PyFrame, code);
  FIELD("frame.offset", torch::CapturedTraceback::PyFrame, lasti);

  using Status = decltype(Recorder::all_pg_status_)::mapped_type::element_type;
  FIELD("status.enqueued", Status, lastEnqueuedSeq);
  FIELD("status.completed", Status, lastCompletedSeq);
  FIELD("status.enqueued_name", Status, lastEnqueuedWorkName);

#ifdef WITH_HOOK
  FIELD("hook.callbacks", c10d::ProcessGroup, preHooks_);
  FIELD("hook.group", c10d::FlightRecorderHook, pg_);
  FIELD("hook.group_id", c10d::FlightRecorderHook, pg_id_);
  FIELD("hook.sequence", c10d::FlightRecorderHook, collective_seq_);
#endif
}

void groups() {
  using c10d::Backend;
  using c10d::ProcessGroup;
  using c10d::Work;
  FIELD("group.rank", ProcessGroup, rank_);
  FIELD("group.size", ProcessGroup, size_);
  FIELD("group.description", ProcessGroup, pg_desc_);
  FIELD("group.backends_by_device", ProcessGroup, deviceTypeToBackend_);
  FIELD("group.backends_by_type", ProcessGroup, backendTypeToBackend_);
  FIELD("backend.rank", Backend, rank_);
  FIELD("backend.size", Backend, size_);
  FIELD("backend.name", Backend, pg_uid_);
  FIELD("backend.description", Backend, pg_desc_);
  FIELD("options.timeout", Backend::Options, timeout);
  FIELD("work.condition", Work, cv_);
  FIELD("work.completed", Work, completed_);
  FIELD("work.exception", Work, exception_);
  FIELD("work.type", Work, opType_);
}

void backends() {
  using Gloo = c10d::ProcessGroupGloo;
  FIELD("gloo.group_id", Gloo, local_id_);
  FIELD("gloo.tags", Gloo, collectiveCounter_);
  FIELD("gloo.sequence", Gloo, seq_);
  FIELD("gloo.queue", Gloo, workQueue_);
  FIELD("gloo.running", Gloo, workInProgress_);
  FIELD("gloo.status", Gloo, pgStatus_);
  FIELD("gloo.options", Gloo, options_);
  FIELD("gloo.contexts", Gloo, contexts_);
  FIELD("async_work.sequence", Gloo::AsyncWork, seq_);
  FIELD("async_work.trace_id", Gloo::AsyncWork, trace_id_);
  FIELD("async_work.timeout", Gloo::AsyncWork, timeout_);
  FIELD("async_work.title", Gloo::AsyncWork, profilingTitle_);
  FIELD("async_work.outputs", Gloo::AsyncWork, outputTensors_);
  FIELD("async_work.future", Gloo::AsyncWork, future_);
  NUMBER("async_work.size", Gloo::AsyncWork, sizeof(object));
  FIELD("send_work.tensor", Gloo::SendWork, tensor_);
  FIELD("send_work.buffer", Gloo::SendWork, buffer_);
  FIELD("send_work.sequence", Gloo::SendWork, seq_);
  FIELD("recv_work.tensor", Gloo::RecvWork, tensor_);
  FIELD("recv_work.buffer", Gloo::RecvWork, buffer_);
  FIELD("recv_work.sequence", Gloo::RecvWork, seq_);
#ifdef WITH_NCCL
  FIELD("nccl.group_id", c10d::ProcessGroupNCCL, local_id_);
  FIELD("nccl.sequence", c10d::ProcessGroupNCCL, seqCollective_);
  FIELD("nccl.p2p_sequence", c10d::ProcessGroupNCCL, seqP2P_);
  FIELD("nccl.status", c10d::ProcessGroupNCCL, pgStatus_);
#endif
}

void waits() {
  FIELD("gloo.threads", c10d::ProcessGroupGloo, threads_);
  number("reduce_op.size", sizeof(c10d::ReduceOp));
  FIELD("wrapper.backend", c10d::ProcessGroupWrapper, backend_);
  FIELD("wrapper.checker", c10d::ProcessGroupWrapper, glooBackend_);
  FIELD("future.callbacks", c10::ivalue::Future, callbacks_);
  NUMBER("future.callback_size", c10::ivalue::Future, sizeof(object.callbacks_[0]));
  FIELD("store.inner", c10d::PrefixStore, store_);
  FIELD("store.port", c10d::TCPStore, addr_.port);
  FIELD("store.path", c10d::FileStore, path_);
}

void operation_types() {
#define OPERATION(name) NUMBER("type." #name, c10d::OpType, T::name)
  OPERATION(BROADCAST);
  OPERATION(ALLREDUCE);
  OPERATION(ALLREDUCE_COALESCED);
  OPERATION(REDUCE);
  OPERATION(ALLGATHER);
  OPERATION(_ALLGATHER_BASE);
  OPERATION(ALLGATHER_COALESCED);
  OPERATION(GATHER);
  OPERATION(SCATTER);
  OPERATION(REDUCE_SCATTER);
  OPERATION(ALLTOALL_BASE);
  OPERATION(ALLTOALL);
  OPERATION(SEND);
  OPERATION(RECV);
  OPERATION(RECVANYSOURCE);
  OPERATION(BARRIER);
  OPERATION(_REDUCE_SCATTER_BASE);
  OPERATION(COALESCED);
  OPERATION(_ALLREDUCE_SPARSE);
  OPERATION(REDUCE_SCATTER_TENSOR_COALESCED);
  OPERATION(ALLGATHER_INTO_TENSOR_COALESCED);
}

// The headers have variables whose initializers call into libtorch, so this runs before those.
[[gnu::constructor(101)]] void print() {
  std::printf(", \"distributed\": {");
  recorder();
  groups();
  backends();
  waits();
  operation_types();
  std::printf("}\n");
  std::fflush(stdout);
  std::_Exit(0);
}

}  // namespace

int main() {}
