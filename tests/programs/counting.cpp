// For an editor's breakpoints, through ctypes.

#include <stdexcept>

namespace {

void check(int size) {
  if (size < 0) throw std::out_of_range("no such row");  // line: throw
}

}  // namespace

extern "C" int add_up(int count) {
  int total = 0;
  for (int index = 0; index < count; ++index) {
    // line: comment
    total += index;  // line: add
  }
  return total;  // line: return
}

extern "C" int recover() {
  try {
    check(-1);  // line: check
  } catch (const std::exception&) {
    return 1;
  }
  return 0;
}

extern "C" void store(volatile int* place) {
  *place = 1;  // line: store
}
