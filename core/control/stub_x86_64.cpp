#include <bit>
#include <cstddef>

#include "control/stub_code.h"
#include "control/transaction.h"

namespace pyext::control {

#if defined(__x86_64__)

static_assert(offsetof(StubData, main_thread) == 72 && offsetof(StubData, eval_breaker) == 80 &&
              offsetof(StubData, builtins_module) == 88 &&
              offsetof(StubData, builtins_key) == 104 && offsetof(StubData, dict_format) == 120 &&
              offsetof(StubData, file_name) == 128 && sizeof(StubData) == 136);

// This is data here, and runs only in the target. Each `call` has its `ret`, as a shadow stack
// demands. The return slot is in the red zone: no caller keeps anything there across a call, and
// the kernel leaves it alone when it delivers a signal.
asm(R"(
  .pushsection .rodata
  .set .LPyErr_Fetch, 0
  .set .LPyErr_Restore, 8
  .set .LPyImport_AddModule, 16
  .set .LPy_BuildValue, 24
  .set .LPy_CompileString, 32
  .set .LPyEval_EvalCode, 40
  .set .LPy_DecRef, 48
  .set .LPy_AddPendingCall, 56
  .set .LPyErr_CheckSignals, 64
  .set .Lmain_thread, 72
  .set .Leval_breaker, 80
  .set .Lbuiltins_module, 88
  .set .Lbuiltins_key, 104
  .set .Ldict_format, 120
  .set .Lfile_name, 128
  .set .Lsource, 136
  .set .LPy_file_input, 257

pyext_stub_start:
  lea -8(%rsp), %rsp
  push %rbp
  mov %rsp, %rbp
  .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
  push %\r
  .endr
  sub $512, %rsp
  and $-16, %rsp
  fxsave64 (%rsp)
  call pyext_stub_function
  fxrstor64 (%rsp)
  lea -72(%rbp), %rsp
  .irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
  pop %\r
  .endr
  lea 8(%rsp), %rsp
  notrack jmp *-8(%rsp)

pyext_stub_function:
  endbr64
  push %rbp
  mov %rsp, %rbp
  .irp r, rbx, r12, r13, r14
  push %\r
  .endr
  sub $32, %rsp
  mov pyext_stub_end(%rip), %rbx

  # The exception of a signal handler is meant for the program. So while the source runs, no thread
  # counts as the main one. r12 says where to put this thread's id back, if it was the main one.
  xor %r12d, %r12d
  mov .Lmain_thread(%rbx), %rcx
  mov %fs:0, %rax
  cmp %rax, (%rcx)
  jne 1f
  mov %rcx, %r12
  movq $1, (%rcx)
  mov .Leval_breaker(%rbx), %rcx
  jrcxz 1f
  movl $0, (%rcx)
1:
  mov %rsp, %rdi
  lea 8(%rsp), %rsi
  lea 16(%rsp), %rdx
  call *.LPyErr_Fetch(%rbx)

  # r13 is the globals, {"__builtins__": builtins}, and r14 the code.
  lea .Lbuiltins_module(%rbx), %rdi
  call *.LPyImport_AddModule(%rbx)
  mov %rax, %rdx
  lea .Lbuiltins_key(%rbx), %rsi
  lea .Ldict_format(%rbx), %rdi
  xor %eax, %eax
  call *.LPy_BuildValue(%rbx)
  mov %rax, %r13
  test %rax, %rax
  jz 3f
  lea .Lsource(%rbx), %rdi
  lea .Lfile_name(%rbx), %rsi
  mov $.LPy_file_input, %edx
  call *.LPy_CompileString(%rbx)
  mov %rax, %r14
  test %rax, %rax
  jz 2f
  mov %r14, %rdi
  mov %r13, %rsi
  mov %r13, %rdx
  call *.LPyEval_EvalCode(%rbx)
  mov %rax, %rdi
  call *.LPy_DecRef(%rbx)
  mov %r14, %rdi
  call *.LPy_DecRef(%rbx)
2:
  mov %r13, %rdi
  call *.LPy_DecRef(%rbx)
3:
  # This also drops an exception that the source has raised.
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  mov 16(%rsp), %rdx
  call *.LPyErr_Restore(%rbx)

  # Handlers that were held back run once the program goes on.
  test %r12, %r12
  jz pyext_stub_done
  mov %fs:0, %rax
  mov %rax, (%r12)
  mov .LPyErr_CheckSignals(%rbx), %rdi
  xor %esi, %esi
  call *.LPy_AddPendingCall(%rbx)

pyext_stub_done:
  nop
  xor %eax, %eax
  add $32, %rsp
  .irp r, r14, r13, r12, rbx, rbp
  pop %\r
  .endr
  ret
pyext_stub_end:
  .popsection
)");

extern "C" {
[[gnu::visibility("hidden")]] extern const char pyext_stub_start, pyext_stub_function,
    pyext_stub_done, pyext_stub_end;
}

StubCode stub_code() {
  const auto offset = [](const char& label) {
    return std::bit_cast<uint64_t>(&label) - std::bit_cast<uint64_t>(&pyext_stub_start);
  };
  return {.bytes = {&pyext_stub_start, offset(pyext_stub_end)},
          .function = offset(pyext_stub_function),
          .done = offset(pyext_stub_done),
          .return_slot = sizeof(Address)};
}

std::string jump_code(Address function) {
  // endbr64; movabs $function, %r11; jmp *%r11
  return "\xf3\x0f\x1e\xfa\x49\xbb" + bytes_of(function) + "\x41\xff\xe3";
}

#else

std::string jump_code(Address /*function*/) {
  return "";
}

StubCode stub_code() {
  return {};
}

#endif

}  // namespace pyext::control
