// pyext_decoy.so: see apps/setup/lldb_attach.h. Only lldb reads this file, and no process loads it.
//
// It has the functions by which lldb recognises each sanitizer's runtime, and those at which lldb
// then stops for a report.

#define PYEXT_DECOY(name, symbol)         \
  extern "C" void name() __asm__(symbol); \
  __attribute__((visibility("default"))) void name() {}

PYEXT_DECOY(has_asan, "__asan_get_alloc_stack")
PYEXT_DECOY(asan_report, "_ZN6__asanL7AsanDieEv")
PYEXT_DECOY(has_system_asan, "__asan_abi_init")
PYEXT_DECOY(system_asan_report, "sanitizers_address_on_report")
PYEXT_DECOY(has_tsan, "__tsan_get_current_report")
PYEXT_DECOY(tsan_report, "__tsan_on_report")
PYEXT_DECOY(ubsan_report, "__ubsan_on_report")
PYEXT_DECOY(main_thread_report, "__main_thread_checker_on_report")
