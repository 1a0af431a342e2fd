// For ctypes and cffi.

#include <unistd.h>

int each(int (*callback)(int)) {
  const int number = getpid();          // first
  const int result = callback(number);  // call
  getppid();                            // last
  return result;
}
