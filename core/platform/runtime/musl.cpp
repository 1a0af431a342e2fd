#include "platform/runtime/musl.h"

namespace pyext::musl {
namespace {

class Musl final : public CRuntime {
 public:
  std::string limits() override {
    return "This process uses musl. With that C library, pyext does not find a deadlock on a "
           "pthread mutex or join, the text of a failed assert, or the type of an uncaught C++ "
           "exception.";
  }
};

}  // namespace

bool is_own_file(std::string_view name) {
  return name.starts_with("ld-musl-") || name.starts_with("libc.musl-");
}

std::unique_ptr<CRuntime> make_runtime() {
  return std::make_unique<Musl>();
}

}  // namespace pyext::musl
