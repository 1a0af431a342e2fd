// A packed function of TVM.

#include <tvm/ffi/function.h>
#include <unistd.h>

int each(tvm::ffi::Function callback) {
  const int number = getpid();                      // first
  const int result = callback(number).cast<int>();  // call
  getppid();                                        // last
  return result;
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(each, each);
