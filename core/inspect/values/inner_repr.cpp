#include "inspect/values/inner_repr.h"

namespace pyext {
namespace {

// Counts the calls of inner_repr() that are under way.
class Nesting {
 public:
  Nesting() : level_(++count()) {}
  ~Nesting() { --count(); }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

  int level() const { return level_; }

 private:
  static int& count() {
    thread_local int open = 0;
    return open;
  }

  int level_;
};

}  // namespace

std::string inner_repr(Values& values, cpython::Object object, size_t length) {
  constexpr int kDeepest = 3;
  const Nesting nesting;
  return nesting.level() > kDeepest ? "..." : values.repr(object, length);
}

}  // namespace pyext
