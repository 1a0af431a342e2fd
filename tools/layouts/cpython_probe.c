// Prints the layout table of the CPython whose headers it is compiled against. The names on the
// left are those of core/inspect/cpython/layout.h.

#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <structmember.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#if !SINCE(8)
#include <internal/pystate.h>
#else
#include <internal/pycore_pystate.h>
#endif
#if SINCE(9)
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if SINCE(11)
#include <internal/pycore_code.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#else
#include <frameobject.h>
#include <opcode.h>
#endif
#if SINCE(13)
#include <internal/pycore_ceval.h>
#endif
#if SINCE(14)
#include <internal/pycore_interpframe.h>
#endif

#ifdef Py_GIL_DISABLED
#define FREE_THREADED 1
#else
#define FREE_THREADED 0
#endif

#define VALUE(name, value) printf("  l.%s = %lld;\n", #name, (long long)(value))
#define AT(name, offset) printf("  l.%s = {%lld};\n", #name, (long long)(offset))
#define FIELD(name, type, member) AT(name, offsetof(type, member))

// A field whose offset the interpreter also gives at run time, in _Py_DebugOffsets.
#define DESCRIBED(name, type, member, entry)                                \
  printf("  f.described(l.%s, %zu, %zu);\n", #name, offsetof(type, member), \
         offsetof(_Py_DebugOffsets, entry))
#if SINCE(13)
#define FIELD13 DESCRIBED
#else
#define FIELD13(name, type, member, entry) FIELD(name, type, member)
#endif

#define BITS(name, type, member)                               \
  do {                                                         \
    type sample;                                               \
    memset(&sample, 0, sizeof sample);                         \
    --sample.member;                                           \
    print_bits(#name, (unsigned char*)&sample, sizeof sample); \
  } while (0)

static void print_bits(const char* name, const unsigned char* bytes, size_t size) {
  size_t first = 0;
  size_t width = 0;
  for (size_t bit = 0; bit < size * 8; ++bit) {
    if (!((bytes[bit / 8] >> (bit % 8)) & 1)) continue;
    if (width++ == 0) first = bit;
  }
  printf("  l.%s = {%zu, %zu};\n", name, first, width);
}

static void runtime(void) {
  FIELD13(runtime.interpreters, _PyRuntimeState, interpreters.head,
          runtime_state.interpreters_head);
  FIELD(runtime.initialized, _PyRuntimeState, initialized);
#if SINCE(9)
  FIELD13(runtime.finalizing, _PyRuntimeState, _finalizing, runtime_state.finalizing);
  FIELD13(interpreter.gc, PyInterpreterState, gc, interpreter_state.gc);
#else
  FIELD(runtime.finalizing, _PyRuntimeState, finalizing);
  FIELD(runtime.gc, _PyRuntimeState, gc);
#endif
  FIELD13(gc.collecting, struct _gc_runtime_state, collecting, gc.collecting);
#if SINCE(15)
  DESCRIBED(gc.frame, struct _gc_runtime_state, frame, gc.frame);
#endif

  FIELD13(interpreter.next, PyInterpreterState, next, interpreter_state.next);
  FIELD13(interpreter.id, PyInterpreterState, id, interpreter_state.id);
#if SINCE(11)
  FIELD13(interpreter.threads, PyInterpreterState, threads.head, interpreter_state.threads_head);
#else
  FIELD(interpreter.threads, PyInterpreterState, tstate_head);
#endif
#if SINCE(12)
  FIELD13(interpreter.modules, PyInterpreterState, imports.modules,
          interpreter_state.imports_modules);
  FIELD13(interpreter.gil, PyInterpreterState, ceval.gil, interpreter_state.ceval_gil);
#else
  FIELD(interpreter.modules, PyInterpreterState, modules);
  FIELD(runtime.gil, _PyRuntimeState, ceval.gil);
#endif
  VALUE(gil.size, sizeof(struct _gil_runtime_state));
  FIELD(gil.interval, struct _gil_runtime_state, interval);
  FIELD(gil.locked, struct _gil_runtime_state, locked);
  FIELD(gil.last_holder, struct _gil_runtime_state, last_holder);
}

static void threads(void) {
  FIELD13(thread.next, PyThreadState, next, thread_state.next);
  FIELD13(thread.interpreter, PyThreadState, interp, thread_state.interp);
  FIELD13(thread.pthread, PyThreadState, thread_id, thread_state.thread_id);
  FIELD(thread.exception_state, PyThreadState, exc_info);
  FIELD(exception_state.previous, _PyErr_StackItem, previous_item);
  FIELD(generator.exception_state, PyGenObject, gi_exc_state);
#if SINCE(11)
  FIELD13(thread.tid, PyThreadState, native_thread_id, thread_state.native_thread_id);
  FIELD13(thread.data_chunk, PyThreadState, datastack_chunk, thread_state.datastack_chunk);
  FIELD(thread.data_top, PyThreadState, datastack_top);
  FIELD(chunk.previous, _PyStackChunk, previous);
  FIELD(chunk.words_used, _PyStackChunk, top);
  FIELD(chunk.data, _PyStackChunk, data);
#endif
#if SINCE(13)
  DESCRIBED(thread.frame, PyThreadState, current_frame, thread_state.current_frame);
#elif SINCE(11)
  FIELD(thread.cframe, PyThreadState, cframe);
  FIELD(cframe.previous, _PyCFrame, previous);
  FIELD(cframe.frame, _PyCFrame, current_frame);
#else
  FIELD(thread.frame, PyThreadState, frame);
#if SINCE(10)
  FIELD(thread.cframe, PyThreadState, cframe);
  FIELD(thread.root_cframe, PyThreadState, root_cframe);
  FIELD(cframe.previous, CFrame, previous);
#endif
#endif
}

static void pending_calls(void) {
  typedef struct _pending_calls Queue;
  static const Queue kSample;
#if SINCE(8)
  FIELD(pending.main_thread, _PyRuntimeState, main_thread);
#else
  FIELD(pending.main_thread, _PyRuntimeState, ceval.pending.main_thread);
#endif
#if SINCE(9)
  FIELD(pending.in_interpreter, PyInterpreterState, ceval.pending);
#else
  FIELD(pending.in_runtime, _PyRuntimeState, ceval.pending);
#endif
#if SINCE(13)
  FIELD(pending.thread_breaker, PyThreadState, eval_breaker);
  VALUE(pending.breaker_bit, _PY_CALLS_TO_DO_BIT);
  FIELD(pending.mutex, Queue, mutex);
  FIELD(pending.count, Queue, npending);
  FIELD(pending.limit, Queue, max);
  FIELD(pending.next, Queue, next);
#else
#if SINCE(9)
  FIELD(pending.interpreter_breaker, PyInterpreterState, ceval.eval_breaker);
#else
  FIELD(pending.runtime_breaker, _PyRuntimeState, ceval.eval_breaker);
#endif
  FIELD(pending.semaphore, Queue, lock);
  FIELD(pending.has_calls, Queue, calls_to_do);
  FIELD(pending.next, Queue, last);
#endif
  FIELD(pending.first, Queue, first);
  FIELD(pending.calls, Queue, calls[0].func);
  VALUE(pending.size, sizeof kSample);
  VALUE(pending.call_size, sizeof kSample.calls[0]);
  VALUE(pending.capacity, sizeof kSample.calls / sizeof kSample.calls[0]);
}

#if SINCE(11)
static void frames(void) {
  FIELD13(frame.previous, _PyInterpreterFrame, previous, interpreter_frame.previous);
  FIELD(frame.globals, _PyInterpreterFrame, f_globals);
  FIELD(frame.builtins, _PyInterpreterFrame, f_builtins);
  FIELD(frame.locals, _PyInterpreterFrame, f_locals);
  FIELD13(frame.variables, _PyInterpreterFrame, localsplus, interpreter_frame.localsplus);
  FIELD13(frame.owner, _PyInterpreterFrame, owner, interpreter_frame.owner);
  VALUE(frame.owned_by_generator, FRAME_OWNED_BY_GENERATOR);
#if SINCE(13)
  DESCRIBED(frame.code, _PyInterpreterFrame, f_executable, interpreter_frame.executable);
  DESCRIBED(frame.instruction, _PyInterpreterFrame, instr_ptr, interpreter_frame.instr_ptr);
#else
  FIELD(frame.code, _PyInterpreterFrame, f_code);
  FIELD(frame.instruction, _PyInterpreterFrame, prev_instr);
#endif
#if SINCE(14)
  VALUE(frame.first_entry_owner, FRAME_OWNED_BY_INTERPRETER);
#elif SINCE(12)
  VALUE(frame.first_entry_owner, FRAME_OWNED_BY_CSTACK);
#else
  FIELD(frame.is_entry, _PyInterpreterFrame, is_entry);
#endif
#if SINCE(12)
  FIELD(code.frame_words, PyCodeObject, co_framesize);
#else
  FIELD(code.variable_count, PyCodeObject, co_nlocalsplus);
  FIELD(code.stack_size, PyCodeObject, co_stacksize);
#endif
  FIELD(generator.frame, PyGenObject, gi_iframe);
  FIELD(code.exception_table, PyCodeObject, co_exceptiontable);
#if SINCE(14) && FREE_THREADED
  DESCRIBED(frame.bytecode_copy, _PyInterpreterFrame, tlbc_index, interpreter_frame.tlbc_index);
  DESCRIBED(code.bytecode_copies, PyCodeObject, co_tlbc, code_object.co_tlbc);
  VALUE(code.bytecode_copies_entries, offsetof(_PyCodeArray, entries));
#endif
  FIELD13(code.qualified_name, PyCodeObject, co_qualname, code_object.qualname);
  FIELD13(code.bytecode, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
  FIELD13(code.names, PyCodeObject, co_localsplusnames, code_object.localsplusnames);
  FIELD13(code.kinds, PyCodeObject, co_localspluskinds, code_object.localspluskinds);
  VALUE(code.kinds_in_cells, CO_FAST_CELL | CO_FAST_FREE);
  FIELD(code.first_traceable, PyCodeObject, _co_firsttraceable);
}
#else
static void frames(void) {
  FIELD(frame.previous, PyFrameObject, f_back);
  FIELD(frame.code, PyFrameObject, f_code);
  FIELD(frame.globals, PyFrameObject, f_globals);
  FIELD(frame.builtins, PyFrameObject, f_builtins);
  FIELD(frame.locals, PyFrameObject, f_locals);
  FIELD(code.names, PyCodeObject, co_varnames);
  FIELD(code.cell_names, PyCodeObject, co_cellvars);
  FIELD(code.free_names, PyCodeObject, co_freevars);
  FIELD(frame.variables, PyFrameObject, f_localsplus);
  FIELD(frame.generator, PyFrameObject, f_gen);
  FIELD(frame.last_index, PyFrameObject, f_lasti);
  FIELD(frame.block_count, PyFrameObject, f_iblock);
  FIELD(frame.blocks, PyFrameObject, f_blockstack);
  VALUE(block.size, sizeof(PyTryBlock));
  FIELD(block.stack_depth, PyTryBlock, b_level);
  FIELD(generator.qualified_name, PyGenObject, gi_qualname);
#if SINCE(10)
  FIELD(frame.state, PyFrameObject, f_state);
  VALUE(frame.executing, FRAME_EXECUTING);
#else
  FIELD(frame.state, PyFrameObject, f_executing);
  VALUE(frame.executing, 1);
#endif
}
#endif

static void generators(void) {
#if SINCE(11)
  FIELD(holder.frame, PyFrameObject, f_frame);
  FIELD(generator.state, PyGenObject, gi_frame_state);
  VALUE(generator.created, FRAME_CREATED);
  VALUE(generator.at_yield, FRAME_SUSPENDED);
  VALUE(generator.executing, FRAME_EXECUTING);
#if SINCE(14)
  FIELD(frame.stack_end, _PyInterpreterFrame, stackpointer);
#else
  FIELD(frame.slots_used, _PyInterpreterFrame, stacktop);
#endif
#else
  FIELD(generator.frame_object, PyGenObject, gi_frame);
  FIELD(code.bytecode_object, PyCodeObject, co_code);
  VALUE(code.yield_from, YIELD_FROM);
  FIELD(frame.stack_base, PyFrameObject, f_valuestack);
#if SINCE(10)
  FIELD(frame.stack_depth, PyFrameObject, f_stackdepth);
#else
  FIELD(frame.stack_end, PyFrameObject, f_stacktop);
#endif
#endif
  FIELD(holder.weak_reference, PyWeakReference, wr_object);
  FIELD(thread.dict, PyThreadState, dict);
#if PY_MINOR_VERSION == 13
  // It comes directly after the PyThreadState, which has grown in a patch release.
  _Static_assert(offsetof(_PyThreadStateImpl, asyncio_running_loop) == sizeof(PyThreadState), "");
  DESCRIBED(thread.running_loop, _PyThreadStateImpl, asyncio_running_loop, thread_state.size);
#endif
}

static void tracked_objects(void) {
#if SINCE(8) && !FREE_THREADED
#if SINCE(14)
  // The three generations have different names in different releases of 3.14.
  AT(gc.generations,
     offsetof(struct _gc_runtime_state, permanent_generation) - 3 * sizeof(struct gc_generation));
#else
  FIELD(gc.generations, struct _gc_runtime_state, generations);
#endif
  FIELD(gc.frozen, struct _gc_runtime_state, permanent_generation);
  VALUE(gc.generation_size, sizeof(struct gc_generation));
  VALUE(gc.header_size, sizeof(PyGC_Head));
#endif
}

static void code(void) {
  FIELD13(code.file, PyCodeObject, co_filename, code_object.filename);
  FIELD13(code.name, PyCodeObject, co_name, code_object.name);
  FIELD13(code.first_line, PyCodeObject, co_firstlineno, code_object.firstlineno);
  FIELD13(code.argument_count, PyCodeObject, co_argcount, code_object.argcount);
#if SINCE(10)
  FIELD13(code.line_table, PyCodeObject, co_linetable, code_object.linetable);
#else
  FIELD(code.line_table, PyCodeObject, co_lnotab);
#endif
  FIELD(code.flags, PyCodeObject, co_flags);
  FIELD(code.used_names, PyCodeObject, co_names);
  VALUE(code.optimized, CO_OPTIMIZED);
  FIELD(function.code, PyFunctionObject, func_code);
  FIELD(function.qualified_name, PyFunctionObject, func_qualname);
  FIELD(method.function, PyMethodObject, im_func);
  FIELD(method.self, PyMethodObject, im_self);
  FIELD(builtin.definition, PyCFunctionObject, m_ml);
  FIELD(builtin.self, PyCFunctionObject, m_self);
}

static void types(void) {
  FIELD13(object.type, PyObject, ob_type, pyobject.ob_type);
  VALUE(object.header_size, sizeof(PyObject));
#if FREE_THREADED
  FIELD(object.own_references, PyObject, ob_ref_local);
  FIELD(object.shared_references, PyObject, ob_ref_shared);
#else
  FIELD(object.references, PyObject, ob_refcnt);
#endif
  FIELD(object.size, PyVarObject, ob_size);
  FIELD13(type.name, PyTypeObject, tp_name, type_object.tp_name);
  FIELD13(type.flags, PyTypeObject, tp_flags, type_object.tp_flags);
  FIELD(type.basic_size, PyTypeObject, tp_basicsize);
  FIELD(type.item_size, PyTypeObject, tp_itemsize);
  FIELD(type.dict_offset, PyTypeObject, tp_dictoffset);
  FIELD(type.dict, PyTypeObject, tp_dict);
  FIELD(type.base, PyTypeObject, tp_base);
  FIELD(type.members, PyTypeObject, tp_members);
  FIELD(type.methods, PyTypeObject, tp_methods);
  VALUE(type.method_size, sizeof(PyMethodDef));
  FIELD(slot.deallocate, PyTypeObject, tp_dealloc);
  FIELD(slot.hash, PyTypeObject, tp_hash);
  FIELD(slot.get_attribute, PyTypeObject, tp_getattro);
  FIELD(slot.traverse, PyTypeObject, tp_traverse);
  FIELD(slot.clear, PyTypeObject, tp_clear);
  FIELD(slot.bind, PyTypeObject, tp_descr_get);
  VALUE(builtin.function_offset, offsetof(PyMethodDef, ml_meth));
#if PY_MINOR_VERSION == 11
  FIELD(hook.function, PyThreadState, c_profilefunc);
  FIELD(hook.object, PyThreadState, c_profileobj);
  FIELD(hook.enabled, _PyCFrame, use_tracing);
  FIELD(hook.read_at_call, PyCodeObject, co_nlocalsplus);
#endif
  FIELD(type.qualified_name, PyHeapTypeObject, ht_qualname);
  VALUE(member.size, sizeof(PyMemberDef));
  FIELD(member.name, PyMemberDef, name);
  FIELD(member.type, PyMemberDef, type);
  FIELD(member.offset, PyMemberDef, offset);
  VALUE(member.object, T_OBJECT);
  VALUE(member.slot, T_OBJECT_EX);
  VALUE(type_flag.heap, Py_TPFLAGS_HEAPTYPE);
  VALUE(type_flag.is_list, Py_TPFLAGS_LIST_SUBCLASS);
  FIELD(type.mro, PyTypeObject, tp_mro);
  FIELD(type.shared_keys, PyHeapTypeObject, ht_cached_keys);
  VALUE(type_flag.is_int, Py_TPFLAGS_LONG_SUBCLASS);
  VALUE(type_flag.is_tuple, Py_TPFLAGS_TUPLE_SUBCLASS);
  VALUE(type_flag.is_bytes, Py_TPFLAGS_BYTES_SUBCLASS);
  VALUE(type_flag.is_str, Py_TPFLAGS_UNICODE_SUBCLASS);
  VALUE(type_flag.is_dict, Py_TPFLAGS_DICT_SUBCLASS);
  VALUE(type_flag.is_type, Py_TPFLAGS_TYPE_SUBCLASS);
#if SINCE(11)
  VALUE(type_flag.managed_dict, Py_TPFLAGS_MANAGED_DICT);
#endif
#if SINCE(13)
  VALUE(type_flag.inline_values, Py_TPFLAGS_INLINE_VALUES);
  AT(object.managed_dict, MANAGED_DICT_OFFSET);
#elif SINCE(11)
  // These releases give the places before an object only through inline functions.
  static PyTypeObject managed = {.tp_flags = Py_TPFLAGS_MANAGED_DICT};
  static PyObject room[8];
  PyObject* sample = &room[7];
  sample->ob_type = &managed;
#if SINCE(12)
  AT(object.managed_dict, (char*)_PyObject_DictOrValuesPointer(sample) - (char*)sample);
#else
  AT(object.managed_dict, (char*)_PyObject_ManagedDictPointer(sample) - (char*)sample);
  AT(object.managed_values, (char*)_PyObject_ValuesPointer(sample) - (char*)sample);
#endif
#endif
}

static void scalars(void) {
  FIELD13(str.length, PyASCIIObject, length, unicode_object.length);
  FIELD(str.hash, PyASCIIObject, hash);
  BITS(str.kind, PyASCIIObject, state.kind);
  BITS(str.compact, PyASCIIObject, state.compact);
  BITS(str.ascii, PyASCIIObject, state.ascii);
  VALUE(str.ascii_size, sizeof(PyASCIIObject));
  VALUE(str.compact_size, sizeof(PyCompactUnicodeObject));
  FIELD(str.data, PyUnicodeObject, data);
#if SINCE(12)
  FIELD13(integer.tag, PyLongObject, long_value.lv_tag, long_object.lv_tag);
  FIELD13(integer.digits, PyLongObject, long_value.ob_digit, long_object.ob_digit);
#else
  FIELD(integer.digits, PyLongObject, ob_digit);
#endif
  VALUE(integer.digit_bits, PyLong_SHIFT);
  FIELD(number.real, PyFloatObject, ob_fval);
  FIELD(number.complex, PyComplexObject, cval);
  FIELD(bytes.mutable_data, PyByteArrayObject, ob_start);
  FIELD(holder.cell, PyCellObject, ob_ref);
  FIELD(holder.slice, PySliceObject, start);
  FIELD(holder.exception_arguments, PyBaseExceptionObject, args);
  FIELD(holder.exception_context, PyBaseExceptionObject, context);
  FIELD(holder.exception_cause, PyBaseExceptionObject, cause);
  FIELD(memoryview.flags, PyMemoryViewObject, flags);
  VALUE(memoryview.released, _Py_MEMORYVIEW_RELEASED);
  FIELD(memoryview.data, PyMemoryViewObject, view.buf);
  FIELD(memoryview.item_size, PyMemoryViewObject, view.itemsize);
  FIELD(memoryview.rank, PyMemoryViewObject, view.ndim);
  FIELD(memoryview.format, PyMemoryViewObject, view.format);
  FIELD(memoryview.shape, PyMemoryViewObject, view.shape);
  FIELD(memoryview.strides, PyMemoryViewObject, view.strides);
  FIELD(memoryview.suboffsets, PyMemoryViewObject, view.suboffsets);
  FIELD13(bytes.data, PyBytesObject, ob_sval, bytes_object.ob_sval);
}

#if !SINCE(11)
// These releases do not install the header that defines a dict's keys.
struct _dictkeysobject {
  Py_ssize_t references;
  Py_ssize_t dk_size;
  void* lookup;
  Py_ssize_t usable;
  Py_ssize_t dk_nentries;
  char dk_indices[];
};
#endif

static void containers(void) {
  FIELD13(tuple.items, PyTupleObject, ob_item, tuple_object.ob_item);
  FIELD(list.items, PyListObject, ob_item);
  FIELD(set.count, PySetObject, used);
  FIELD(set.filled, PySetObject, fill);
  FIELD(set.finger, PySetObject, finger);
  FIELD(set.mask, PySetObject, mask);
  FIELD(set.table, PySetObject, table);
  VALUE(dict.size, sizeof(PyDictObject));
  FIELD(dict.count, PyDictObject, ma_used);
  FIELD13(dict.keys, PyDictObject, ma_keys, dict_object.ma_keys);
  FIELD13(dict.values, PyDictObject, ma_values, dict_object.ma_values);
  FIELD(keys.entry_count, PyDictKeysObject, dk_nentries);
  FIELD(keys.indices, PyDictKeysObject, dk_indices);
#if SINCE(11)
  FIELD(keys.log2_size, PyDictKeysObject, dk_log2_size);
  FIELD(keys.log2_index_bytes, PyDictKeysObject, dk_log2_index_bytes);
  FIELD(keys.kind, PyDictKeysObject, dk_kind);
  VALUE(keys.general_kind, DICT_KEYS_GENERAL);
  FIELD(values.items, PyDictValues, values);
#else
  FIELD(keys.size, PyDictKeysObject, dk_size);
  AT(values.items, 0);
#endif
#if SINCE(13)
  FIELD(values.capacity, PyDictValues, capacity);
  FIELD(values.count, PyDictValues, size);
  FIELD(values.valid, PyDictValues, valid);
#endif
}

int main(void) {
  printf("// Generated by `./dev layouts` from the headers of CPython %s.\n", PY_VERSION);
  printf("{%d, %d, %s, [](Layout& l, [[maybe_unused]] const Filler& f) {\n", PY_MINOR_VERSION,
         PY_MICRO_VERSION, FREE_THREADED ? "true" : "false");
  runtime();
  threads();
  pending_calls();
  frames();
#if SINCE(8)
  generators();
  tracked_objects();
#endif
  code();
  types();
  scalars();
  containers();
  printf("}},\n");
  return 0;
}
