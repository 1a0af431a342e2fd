#include "support/error.h"

#include <system_error>

namespace pyext {

std::string errno_text(int number) {
  return std::generic_category().message(number);
}

}  // namespace pyext
