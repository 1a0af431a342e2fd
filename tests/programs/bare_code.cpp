// Assembly code with no unwind information, or with wrong information, whose frames are full of old
// return addresses. Those unwind perfectly well to the thread's outermost frame.

#include <alloca.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

using Kernel = void (*)(void (*)());

// Each kernel calls its argument. All of them spoil the frame pointer, and write nothing else.
asm(R"(
  .text
  .macro kernel name
  .globl \name
  .hidden \name
  .type \name, @function
\name:
  .endm
  .macro done name
  .size \name, . - \name
  .endm

  kernel fixed
  push %rbp
  sub $0x200, %rsp
  lea 0x100(%rsp), %rbp
  call *%rdi
  jmp 1f
  .byte 0x62, 0xf2, 0x7d, 0x48, 0x50, 0xc1
1:test %rsp, %rsp
  jnz 2f
  .byte 0x62, 0xf2, 0x7d, 0x48, 0x50, 0x44, 0x24, 0x01  # vpdpbusd, which is never run
2:add $0x200, %rsp
  pop %rbp
  ret
  done fixed

  kernel aligned
  push %rbp
  push %rbx
  mov %rsp, %rbx
  sub $0x180, %rsp
  and $-128, %rsp
  lea 0x40(%rsp), %rbp
  call *%rdi
  mov %rbx, %rsp
  pop %rbx
  pop %rbp
  ret
  done aligned

  kernel misdescribed
  .cfi_startproc
  sub $0x1f8, %rsp
  call *%rdi
  add $0x1f8, %rsp
  ret
  .cfi_endproc
  done misdescribed

  kernel half_described
  .cfi_startproc
  push %rbx
  .cfi_adjust_cfa_offset 8
  sub $0x20, %rsp
  movq $1, 8(%rsp)
  call *%rdi
  add $0x20, %rsp
  pop %rbx
  ret
  .cfi_endproc
  done half_described

  kernel endless
  push %rbp
  sub $0x200, %rsp
  xor %ebp, %ebp
  call *%rdi
  ud2
  done endless

  kernel opaque
  push %rbp
  sub $0x200, %rsp
  xor %ebp, %ebp
  call *%rdi
  add $0x200, %rsp
  pop %rbp
  pop %rcx
  jmp *%rcx
  done opaque
)");

extern "C" {

[[gnu::visibility("hidden")]] void fixed(void (*)()), aligned(void (*)()), misdescribed(void (*)()),
    half_described(void (*)()), endless(void (*)()), opaque(void (*)());

// NOLINTBEGIN(misc-use-anonymous-namespace): these are within extern "C"
static volatile int depth;
static volatile Kernel next_decoy;

[[gnu::noinline]] static void decoy(void (* /*unused*/)()) {
  depth = depth + 1;
  if (depth < 100) next_decoy(nullptr);
  depth = depth - 1;
}
// NOLINTEND(misc-use-anonymous-namespace)

// The decoy and the kernel are called by one instruction, so the decoy's frames fit it too.
[[gnu::noinline]] void dispatch(Kernel kernel, void (*callback)()) {
  next_decoy = decoy;
  volatile Kernel calls[] = {decoy, kernel};
  for (volatile int i = 0; i < 2; i = i + 1) calls[i](callback);
}

void run_kernel(const char* name, void (*callback)()) {
  const std::string_view wanted = name;
  if (wanted == "endless") {
    next_decoy = decoy;
    decoy(nullptr);
    endless(callback);
  }
  if (wanted == "fixed") dispatch(fixed, callback);
  if (wanted == "aligned") dispatch(aligned, callback);
  if (wanted == "misdescribed") dispatch(misdescribed, callback);
  if (wanted == "half_described") dispatch(half_described, callback);
  if (wanted == "opaque") dispatch(opaque, callback);
  depth = 0;
}

// These two have rules that need the frame pointer, which the kernel does not show for a thread.
// NOLINTBEGIN(clang-diagnostic-unknown-attributes)
[[gnu::noinline, gnu::optimize("O0", "no-omit-frame-pointer")]] void wait_in_fixed_frame(
    void (* /*unused*/)()) {
  char buffer[512];
  if (::write(1, "stopped\n", 8) < 0 || ::read(0, buffer, 1) < 0) std::abort();
}

[[gnu::noinline, gnu::optimize("O0", "no-omit-frame-pointer")]] void wait_in_growing_frame(
    void (* /*unused*/)()) {
  char byte = 0;
  void* buffer = depth == 0 ? alloca(512 + depth) : &byte;
  if (::write(1, "stopped\n", 8) < 0 || ::read(0, buffer, 1) < 0) std::abort();
}
// NOLINTEND(clang-diagnostic-unknown-attributes)
}
