#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "inspect/cpython/version.h"
#include "platform/arch/architecture.h"
#include "platform/elf/cursor.h"
#include "platform/memory/address.h"

namespace pyext::cpython {

// What a Remote points to.
struct RuntimeState;
struct InterpreterState;
struct ThreadState;
struct GilState;
struct GcState;
struct PendingCalls;
struct CFrame;
struct FrameData;  // a PyFrameObject up to 3.10, then a _PyInterpreterFrame
struct DataChunk;  // from 3.11: a block of the stack on which a thread keeps its frames
struct ExceptionState;
struct TryBlock;  // up to 3.10: a `try` or `with` block that a frame is in
struct DictKeys;
struct DictValues;
struct MemberDef;
struct PyObject;

using Object = Remote<PyObject>;

// Where one build of CPython keeps what pyext reads. A field that the version lacks is false.
// tools/layouts/cpython_probe.c fills these in from the real headers.
struct Layout {
  template <class T>
  using ObjectField = Field<PyObject, T>;

  int minor = 0;
  bool free_threaded = false;

  struct {
    Field<RuntimeState, int> initialized;
    Field<RuntimeState, Address> finalizing;
    Field<RuntimeState, Remote<InterpreterState>> interpreters;
    Field<RuntimeState, GilState> gil;  // up to 3.11
    Field<RuntimeState, GcState> gc;    // up to 3.8
  } runtime;

  struct {
    Field<InterpreterState, Remote<InterpreterState>> next;
    Field<InterpreterState, int64_t> id;
    Field<InterpreterState, Remote<ThreadState>> threads;
    Field<InterpreterState, Object> modules;
    Field<InterpreterState, Remote<GilState>> gil;  // from 3.12
    Field<InterpreterState, GcState> gc;            // from 3.9
  } interpreter;

  struct {
    Field<GcState, int> collecting;
    Field<GcState, Remote<FrameData>> frame;  // from 3.15
    // From 3.8, with a GIL: the heads of the lists of tracked objects, youngest first.
    Field<GcState, Address> generations;
    Field<GcState, Address> frozen;
    uint64_t generation_size = 0;
    uint64_t header_size = 0;  // of the links that come before a tracked object
  } gc;

  struct {
    uint64_t size = 0;
    Field<GilState, uint64_t> interval;
    Field<GilState, int> locked;
    Field<GilState, Remote<ThreadState>> last_holder;
  } gil;

  struct {
    Field<ThreadState, Remote<ThreadState>> next;
    Field<ThreadState, Remote<InterpreterState>> interpreter;
    Field<ThreadState, Address> pthread;
    Field<ThreadState, uint64_t> tid;             // from 3.11
    Field<ThreadState, Remote<FrameData>> frame;  // but for 3.11 and 3.12
    Field<ThreadState, Remote<CFrame>> cframe;    // 3.10 to 3.12
    Field<ThreadState, CFrame> root_cframe;       // 3.10
    Field<ThreadState, Remote<ExceptionState>> exception_state;
    Field<ThreadState, Remote<DataChunk>> data_chunk;  // from 3.11
    Field<ThreadState, Address> data_top;              // from 3.11
    Field<ThreadState, Object> dict;
    Field<ThreadState, Object> running_loop;  // 3.13
  } thread;

  // The queue of Py_AddPendingCall, and the "eval breaker" that makes the interpreter look at it.
  struct {
    Field<RuntimeState, Address> main_thread;              // the one that runs signal handlers
    Field<RuntimeState, PendingCalls> in_runtime;          // up to 3.8
    Field<InterpreterState, PendingCalls> in_interpreter;  // from 3.9
    Field<RuntimeState, int> runtime_breaker;              // up to 3.8
    Field<InterpreterState, int> interpreter_breaker;      // 3.9 to 3.12
    Field<ThreadState, uint64_t> thread_breaker;           // from 3.13
    uint64_t breaker_bit = 0;                              // from 3.13
    uint64_t size = 0;
    Field<PendingCalls, Address> semaphore;  // up to 3.12
    Field<PendingCalls, int> has_calls;      // up to 3.12
    Field<PendingCalls, uint8_t> mutex;      // from 3.13
    Field<PendingCalls, int> count;          // from 3.13
    Field<PendingCalls, int> limit;          // from 3.13
    Field<PendingCalls, Address> calls;      // a ring; each call starts with its function
    Field<PendingCalls, int> first;
    Field<PendingCalls, int> next;
    uint64_t call_size = 0;
    int capacity = 0;
  } pending;

  struct {
    Field<ExceptionState, Remote<ExceptionState>> previous;
  } exception_state;

  struct {
    Field<DataChunk, Remote<DataChunk>> previous;
    Field<DataChunk, uint64_t> words_used;  // of a chunk that is not the newest
    Field<DataChunk, Address> data;
  } chunk;

  struct {
    Field<CFrame, Remote<CFrame>> previous;
    Field<CFrame, Remote<FrameData>> frame;  // from 3.11
  } cframe;

  struct {
    Field<FrameData, Remote<FrameData>> previous;
    Field<FrameData, Address> code;  // from 3.14 its low bits are tags
    Field<FrameData, Object> globals;
    Field<FrameData, Object> builtins;
    Field<FrameData, Object> locals;          // of a module or class body
    Field<FrameData, Address> variables;      // the first of them
    Field<FrameData, Object> generator;       // up to 3.10
    Field<FrameData, int> last_index;         // up to 3.10
    Field<FrameData, Address> instruction;    // from 3.11
    Field<FrameData, uint8_t> is_entry;       // 3.11
    Field<FrameData, int8_t> owner;           // from 3.11
    Field<FrameData, int32_t> bytecode_copy;  // free-threaded, from 3.14
    Field<FrameData, int8_t> state;           // up to 3.10
    Field<FrameData, int> block_count;        // up to 3.10
    Field<FrameData, TryBlock> blocks;        // up to 3.10
    // The stack of operands, while the frame is suspended.
    Field<FrameData, Address> stack_base;  // up to 3.10
    Field<FrameData, Address> stack_end;   // up to 3.9, and from 3.14
    Field<FrameData, int> stack_depth;     // 3.10
    Field<FrameData, int> slots_used;      // 3.11 to 3.13: with the variables
    int64_t executing = 0;                 // the state of a frame that is on a stack
    int64_t owned_by_generator = 0;
    int64_t first_entry_owner = INT64_MAX;  // from 3.12: this owner and higher ones run no code
  } frame;

  struct {
    uint64_t size = 0;
    Field<TryBlock, int> stack_depth;
  } block;

  struct {
    ObjectField<Object> file;
    ObjectField<Object> name;
    ObjectField<Object> qualified_name;  // from 3.11
    ObjectField<Object> line_table;
    ObjectField<int> first_line;
    ObjectField<int> argument_count;
    ObjectField<int> flags;
    uint64_t optimized = 0;  // the flag of a function, whose variables are in its frame
    ObjectField<Object> names;
    ObjectField<Object> used_names;       // of globals and attributes
    ObjectField<Object> exception_table;  // from 3.11
    ObjectField<Object> cell_names;       // up to 3.10
    ObjectField<Object> free_names;       // up to 3.10
    ObjectField<Object> kinds;            // from 3.11
    uint64_t kinds_in_cells = 0;
    ObjectField<uint16_t> bytecode;        // from 3.11
    ObjectField<int> first_traceable;      // from 3.11
    ObjectField<int> variable_count;       // 3.11
    ObjectField<int> stack_size;           // 3.11
    ObjectField<int> frame_words;          // from 3.12
    ObjectField<Address> bytecode_copies;  // free-threaded, from 3.14
    uint64_t bytecode_copies_entries = 0;
    ObjectField<Object> bytecode_object;  // up to 3.10
    int yield_from = 0;                   // up to 3.10: the opcode
  } code;

  struct {
    uint64_t header_size = 0;
    ObjectField<uint64_t> references;        // with a GIL
    ObjectField<uint32_t> own_references;    // free-threaded
    ObjectField<int64_t> shared_references;  // free-threaded
    ObjectField<Object> type;
    ObjectField<int64_t> size;
    ObjectField<Address> managed_dict;               // from 3.11; in 3.12 it may be tagged values
    ObjectField<Remote<DictValues>> managed_values;  // 3.11
  } object;

  struct {
    ObjectField<Address> name;
    ObjectField<uint64_t> flags;
    ObjectField<int64_t> basic_size;
    ObjectField<int64_t> item_size;
    ObjectField<int64_t> dict_offset;
    ObjectField<Object> dict;
    ObjectField<Object> base;
    ObjectField<Remote<MemberDef>> members;
    ObjectField<Address> methods;  // an array, each item of which starts with a name
    uint64_t method_size = 0;
    ObjectField<Object> qualified_name;  // of a heap type
    ObjectField<Object> mro;
    ObjectField<Remote<DictKeys>> shared_keys;
  } type;

  struct {
    ObjectField<Address> deallocate;
    ObjectField<Address> hash;
    ObjectField<Address> get_attribute;
    ObjectField<Address> traverse;
    ObjectField<Address> clear;
    ObjectField<Address> bind;
  } slot;

  // Only 3.11: a thread's profile hook, and a field of a code object that each call of it reads.
  struct {
    Field<ThreadState, Address> function;
    Field<ThreadState, Object> object;
    Field<CFrame, uint8_t> enabled;
    ObjectField<int> read_at_call;
  } hook;

  struct {
    uint64_t size = 0;
    Field<MemberDef, Address> name;
    Field<MemberDef, int> type;
    Field<MemberDef, uint64_t> offset;
    int object = 0;
    int slot = 0;
  } member;

  struct {
    uint64_t heap = 0;
    uint64_t is_list = 0;
    uint64_t is_int = 0;
    uint64_t is_tuple = 0;
    uint64_t is_bytes = 0;
    uint64_t is_str = 0;
    uint64_t is_dict = 0;
    uint64_t is_type = 0;
    uint64_t managed_dict = 0;
    uint64_t inline_values = 0;
  } type_flag;

  struct {
    ObjectField<int64_t> length;
    ObjectField<int64_t> hash;  // -1 until it is first needed
    BitField<PyObject> kind;
    BitField<PyObject> compact;
    BitField<PyObject> ascii;
    uint64_t ascii_size = 0;
    uint64_t compact_size = 0;
    ObjectField<Address> data;
  } str;

  struct {
    ObjectField<uint64_t> tag;  // from 3.12
    ObjectField<uint32_t> digits;
    uint64_t digit_bits = 0;
  } integer;

  struct {
    ObjectField<char> data;
    ObjectField<Address> mutable_data;
  } bytes;

  struct {
    ObjectField<double> real;
    ObjectField<std::array<double, 2>> complex;
  } number;

  struct {
    ObjectField<Object> cell;
    ObjectField<std::array<Object, 3>> slice;
    ObjectField<Object> exception_arguments;
    ObjectField<Object> exception_context;
    ObjectField<Object> exception_cause;
    ObjectField<Object> weak_reference;
    ObjectField<Remote<FrameData>> frame;  // from 3.11: of a frame object
  } holder;

  struct {
    ObjectField<int> flags;
    uint64_t released = 0;
    ObjectField<Address> data;
    ObjectField<int64_t> item_size;
    ObjectField<int> rank;
    ObjectField<Address> format;
    ObjectField<Address> shape;
    ObjectField<Address> strides;
    ObjectField<Address> suboffsets;
  } memoryview;

  struct {
    ObjectField<Address> items;
  } list;

  struct {
    ObjectField<uint64_t> count;
    ObjectField<uint64_t> filled;  // how many slots hold an item or once did
    ObjectField<uint64_t> finger;  // where pop() searches next
    ObjectField<uint64_t> mask;
    ObjectField<Address> table;
  } set;

  struct {
    ObjectField<Object> items;
  } tuple;

  struct {
    uint64_t size = 0;
    ObjectField<uint64_t> count;
    ObjectField<Remote<DictKeys>> keys;
    ObjectField<Remote<DictValues>> values;
  } dict;

  struct {
    Field<DictKeys, int64_t> size;              // up to 3.10
    Field<DictKeys, uint8_t> log2_size;         // from 3.11
    Field<DictKeys, uint8_t> log2_index_bytes;  // from 3.11
    Field<DictKeys, uint8_t> kind;              // from 3.11
    Field<DictKeys, int64_t> entry_count;
    Field<DictKeys, char> indices;
    uint64_t general_kind = 0;
  } keys;

  struct {
    Field<DictValues, Object> items;
    Field<DictValues, uint8_t> capacity;  // from 3.13
    Field<DictValues, uint8_t> count;     // from 3.13
    Field<DictValues, uint8_t> valid;     // from 3.13
  } values;

  struct {
    ObjectField<Object> code;
    ObjectField<Object> qualified_name;
  } function;

  struct {
    ObjectField<Object> function;
    ObjectField<Object> self;
  } method;

  struct {
    ObjectField<Address> definition;  // which starts with its name
    uint64_t function_offset = 0;     // within that
    ObjectField<Object> self;
  } builtin;

  struct {
    ObjectField<Object> qualified_name;  // only up to 3.10, where code objects have none
    ObjectField<ExceptionState> exception_state;
    ObjectField<FrameData> frame;                 // from 3.11
    ObjectField<Remote<FrameData>> frame_object;  // up to 3.10
    ObjectField<int8_t> state;                    // from 3.11, as are its values below
    int created = 0;
    int at_yield = 0;   // up to 3.12 also in an `await`
    int executing = 0;  // higher ones have finished, and lower ones are suspended
  } generator;
};

// The layout of a release, or nothing if pyext has none. From 3.13 the interpreter describes part
// of itself at the start of its runtime state: that goes in `debug_offsets`, and wins over the
// table.
std::optional<Layout> find_layout(const Version& version, bool free_threaded, Bytes debug_offsets,
                                  const Architecture& architecture);

// "3.7 to 3.15".
std::string supported_versions();

}  // namespace pyext::cpython
