#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "platform/memory/address.h"
#include "platform/runtime/glibc.h"
#include "platform/runtime/libstdcxx.h"
#include "platform/runtime/libstdcxx_tree.h"

namespace pyext::torch::distributed {

// The types of namespace c10d in the target.
namespace c10d {
struct ProcessGroup;
struct Backend;  // and the classes that derive from it, at the same address
struct Options;
struct Work;  // likewise
struct Future;
struct Store;
struct Status;
struct Recorder;
struct Entry;
struct Label;  // a group's name and description
struct Hook;
struct Traceback;
struct PythonFrame;
}  // namespace c10d

// A std::optional<uint64_t>.
struct OptionalNumber {
  uint64_t value = 0;
  uint8_t present = 0;
};

// The start of a c10::SmallVector of items that have at least four bytes.
struct SmallVector {
  Address begin;
  uint32_t size = 0;
  uint32_t capacity = 0;
};

// The part of a layout that describes torch.distributed. tools/layouts/torch_distributed_probe.cpp
// prints it. A field that a release lacks is false.
//
// A std::string stands here as its first word, which points to its text with either string ABI.
struct Layout {
  struct {
    Field<c10d::ProcessGroup, int> rank;
    Field<c10d::ProcessGroup, int> size;
    Field<c10d::ProcessGroup, Address> description;
    // In both, an item is the key and then, a word further, a pointer to the backend.
    Field<c10d::ProcessGroup, libstdcxx::HashTable> backends_by_device;
    Field<c10d::ProcessGroup, libstdcxx::HashTable> backends_by_type;
  } group;

  struct {
    Field<c10d::Backend, int> rank;
    Field<c10d::Backend, int> size;
    Field<c10d::Backend, Address> name;  // pg_uid_
    Field<c10d::Backend, Address> description;
  } backend;

  Field<c10d::Options, int64_t> timeout;  // in milliseconds

  struct {
    Field<c10d::Work, std::byte> condition;  // cv_
    Field<c10d::Work, uint8_t> completed;
    Field<c10d::Work, Address> exception;
    Field<c10d::Work, uint8_t> type;
  } work;
  std::map<uint64_t, std::string> operation_types;  // of OpType: "ALLREDUCE"

  struct {
    Field<c10d::Backend, uint64_t> group_id;
    Field<c10d::Backend, uint32_t> tags;                 // collectiveCounter_
    Field<c10d::Backend, uint64_t> sequence;             // seq_
    Field<c10d::Backend, std::byte> queue;               // workQueue_, a std::deque
    Field<c10d::Backend, libstdcxx::StdVector> running;  // workInProgress_
    Field<c10d::Backend, Remote<c10d::Status>> status;
    Field<c10d::Backend, Remote<c10d::Options>> options;
    Field<c10d::Backend, libstdcxx::StdVector> contexts;
    Field<c10d::Backend, libstdcxx::StdVector> threads;  // in the order of `running`
  } gloo;

  struct {
    uint64_t size = 0;
    Field<c10d::Work, uint64_t> sequence;
    Field<c10d::Work, OptionalNumber> trace_id;
    Field<c10d::Work, int64_t> timeout;  // in milliseconds
    Field<c10d::Work, Address> title;
    Field<c10d::Work, libstdcxx::StdVector> outputs;  // of vectors of tensors
    Field<c10d::Work, Address> future;
  } async_work;

  struct Transfer {
    Field<c10d::Work, Address> tensor;
    Field<c10d::Work, Address> buffer;
    Field<c10d::Work, uint64_t> sequence;
  };
  Transfer send_work;
  Transfer recv_work;
  uint64_t reduce_op_size = 0;

  // ProcessGroupWrapper, which TORCH_DISTRIBUTED_DEBUG=DETAIL puts around each backend.
  struct {
    Field<c10d::Backend, Remote<c10d::Backend>> backend;
    Field<c10d::Backend, Remote<c10d::Backend>> checker;
  } wrapper;

  struct {
    Field<c10d::Future, libstdcxx::StdVector> callbacks;  // each starts with a std::function
    uint64_t callback_size = 0;
  } future;

  struct {
    Field<c10d::Store, Remote<c10d::Store>> inner;  // of a PrefixStore
    Field<c10d::Store, uint16_t> port;              // of a TCPStore
    Field<c10d::Store, Address> path;               // of a FileStore
  } store;

  // c10d::ProcessGroupNCCL, which torch 2.16 no longer has.
  struct {
    Field<c10d::Backend, uint64_t> group_id;
    Field<c10d::Backend, uint64_t> sequence;
    Field<c10d::Backend, uint64_t> p2p_sequence;
    Field<c10d::Backend, Remote<c10d::Status>> status;
  } nccl;

  struct {
    Field<c10d::Status, int64_t> enqueued;
    Field<c10d::Status, int64_t> completed;
    Field<c10d::Status, Address> enqueued_name;
  } status;

  // FlightRecorderHook, which records for the backends that do not do so themselves.
  struct {
    Field<c10d::ProcessGroup, libstdcxx::HashTable> callbacks;  // preHooks_
    Field<c10d::Hook, Remote<c10d::ProcessGroup>> group;
    Field<c10d::Hook, uint64_t> group_id;
    Field<c10d::Hook, uint64_t> sequence;
  } hook;

  struct {
    Field<c10d::Recorder, uint8_t> enabled;
    Field<c10d::Recorder, libstdcxx::StdVector> entries;
    Field<c10d::Recorder, uint64_t> capacity;
    Field<c10d::Recorder, glibc::Mutex> mutex;
    Field<c10d::Recorder, uint64_t> id;  // of the next entry
    Field<c10d::Recorder, uint64_t> epoch;
    Field<c10d::Recorder, libstdcxx::Tree> members;  // by the group's label
    uint64_t serves_gloo = 0;
  } recorder;

  struct {
    uint64_t size = 0;
    uint64_t rank_size = 0;  // of an item of input_ranks and output_ranks
    Field<c10d::Entry, uint64_t> id;
    Field<c10d::Entry, uint64_t> epoch;
    Field<c10d::Entry, uint64_t> group_id;
    Field<c10d::Entry, c10d::Label> group;
    Field<c10d::Entry, uint64_t> sequence;
    Field<c10d::Entry, Address> title;
    Field<c10d::Entry, Remote<c10d::Traceback>> traceback;
    Field<c10d::Entry, Address> end_event;
    Field<c10d::Entry, int64_t> created;  // in nanoseconds since 1970
    Field<c10d::Entry, uint8_t> is_p2p;
    Field<c10d::Entry, OptionalNumber> completed;
    Field<c10d::Entry, SmallVector> input_ranks;
    Field<c10d::Entry, libstdcxx::StdVector> input_dtypes;
    Field<c10d::Entry, SmallVector> output_ranks;
    Field<c10d::Entry, libstdcxx::StdVector> output_dtypes;
    Field<c10d::Entry, SmallVector> sizes;  // of all inputs, and then of all outputs
    Field<c10d::Entry, uint8_t> retired;
  } entry;

  struct {
    uint64_t size = 0;
    Field<c10d::Label, Address> name;
    Field<c10d::Label, Address> description;
  } label;

  struct {
    Field<c10d::Traceback, libstdcxx::StdVector> frames;
    uint64_t frame_size = 0;
    Field<c10d::PythonFrame, Address> code;
    Field<c10d::PythonFrame, int> offset;
  } traceback;
};

// From the numbers of a layout's section "distributed".
Layout make_layout(const std::map<std::string, uint16_t>& numbers);

}  // namespace pyext::torch::distributed
