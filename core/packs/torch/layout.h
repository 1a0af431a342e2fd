#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packs/torch/distributed/layout.h"
#include "platform/memory/address.h"
#include "platform/runtime/glibc.h"
#include "platform/runtime/libstdcxx.h"

namespace pyext::torch {

struct TensorImpl;
struct StorageImpl;
struct AutogradMeta;
struct Engine;
struct ReadyQueue;
struct NodeTask;
struct GraphTask;
struct ExecInfo;
struct Node;
struct Edge;

inline constexpr int kLayoutFormat = 1;
inline constexpr size_t kLargestLayout = size_t{1} << 20;

// A std::optional<c10::Device>.
struct OptionalDevice {
  uint8_t type = 0;
  int8_t index = 0;
  uint8_t present = 0;
};

// The part of a layout that describes the autograd engine.
struct EngineLayout {
  Field<Engine, libstdcxx::StdVector> device_queues;

  struct {
    Field<ReadyQueue, glibc::Mutex> mutex;
    Field<ReadyQueue, libstdcxx::StdVector> tasks;
  } queue;

  struct {
    uint64_t size = 0;
    Field<NodeTask, libstdcxx::SharedPointer> graph_task;
    Field<NodeTask, Remote<Node>> node;
    Field<NodeTask, libstdcxx::StdVector> inputs;
    Field<NodeTask, uint8_t> shutdown;
  } task;

  struct {
    Field<GraphTask, uint64_t> id;
    Field<GraphTask, int> depth;
    Field<GraphTask, uint64_t> outstanding;
    Field<GraphTask, uint8_t> failed;
    Field<GraphTask, glibc::Mutex> mutex;
    Field<GraphTask, Remote<ReadyQueue>> queue;
    Field<GraphTask, libstdcxx::HashTable> dependencies;
    Field<GraphTask, libstdcxx::HashTable> plan;  // empty unless only some gradients were asked for
    Field<GraphTask, Address> roots;
    Field<GraphTask, uint32_t> root_count;
  } graph_task;

  struct {
    Field<ExecInfo, uint8_t> needed;
    Field<ExecInfo, Address> captures;
  } plan;

  struct {
    Field<Node, uint64_t> sequence_nr;
    Field<Node, libstdcxx::StdVector> edges;
    Field<Node, Address> anomaly;
    Field<Node, Address> variable;  // of an AccumulateGrad
  } node;

  struct {
    uint64_t size = 0;
    Field<Edge, Remote<Node>> node;
    Field<Edge, uint32_t> input;
  } edge;

  uint64_t anomaly_dict = 0;
};

// Where one build of PyTorch keeps what pyext reads. tools/layouts/torch_probe.cpp prints it.
struct Layout {
  using Names = std::map<uint64_t, std::string>;

  bool cxx11_abi = true;

  struct {
    Field<TensorImpl, Remote<StorageImpl>> storage;
    Field<TensorImpl, Remote<AutogradMeta>> autograd;
    Field<TensorImpl, uint64_t> rank;
    Field<TensorImpl, Address> sizes;  // and then strides; above inline_rank, a pointer to both
    Field<TensorImpl, int64_t> storage_offset;
    Field<TensorImpl, uint64_t> count;
    Field<TensorImpl, uint16_t> dtype;
    Field<TensorImpl, OptionalDevice> device;
    Field<TensorImpl, uint64_t> keys;
    uint64_t inline_rank = 0;
    BitField<TensorImpl> policy;
    BitField<TensorImpl> symbolic;
  } tensor;

  struct {
    Field<StorageImpl, Address> data;
    Field<StorageImpl, int64_t> size;
  } storage;

  struct {
    Field<AutogradMeta, Address> grad;
    Field<AutogradMeta, Address> grad_fn;
    Field<AutogradMeta, uint8_t> requires_grad;
  } autograd;

  std::optional<EngineLayout> engine;
  std::optional<distributed::Layout> distributed;

  // Offsets within c10's value types.
  uint64_t scalar_tag = 0;
  uint64_t scalar_value = 0;
  uint64_t ivalue_tag = 0;
  uint64_t ivalue_payload = 0;
  uint64_t ivalue_size = 0;
  uint64_t string_text = 0;
  uint64_t list_items = 0;
  uint64_t tuple_inline_count = 0;
  uint64_t tuple_items = 0;
  uint64_t complex_value = 0;

  Names dtypes;   // as Python spells them
  Names devices;  // likewise
  Names scalar_tags;
  Names ivalue_tags;
  std::vector<std::pair<std::string, uint64_t>> dispatch_keys;  // lowest priority first

  bool has_key(uint64_t keys, std::string_view name) const;
};

// Throws an Error that names `path` if `json` is no layout that this pyext can read.
Layout parse_layout(std::string_view json, const std::string& path);

// The file that holds what the probe printed.
std::string layout_document(std::string_view probe_output, const std::string& version,
                            bool cxx11_abi);

// What a layout depends on besides torch's version.
struct Variant {
  bool cxx11_abi = true;
  std::string_view architecture;
};

// "torch-2.14-cxx11.json" for x86-64, and "torch-2.14-cxx11-aarch64.json".
std::string layout_file_name(std::string_view version, Variant variant);
// Where `pyext layout` saves it. A layout there wins over the one that pyext brings.
std::string users_layout_path(std::string_view version, Variant variant);

// The layout that the user made for exactly this version, or else the one that pyext ships for its
// release. Throws an Error that says how to make one.
// `users_layout` is the content of the user's file; empty if there is none.
Layout load_layout(const std::string& version, Variant variant, const std::string& users_layout);

}  // namespace pyext::torch
