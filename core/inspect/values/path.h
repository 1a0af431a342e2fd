#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/values/value_content.h"
#include "inspect/values/values.h"

namespace pyext {

// Only running Python could give the value.
class NeedsCode : public Error {
 public:
  using Error::Error;
};

// What to do where a class has its own __getitem__, __getattribute__ or property.
enum class Overrides : uint8_t {
  kBypass,  // read what is stored, if anything is
  kRefuse,  // throw NeedsCode
};

// One ".name" or "[subscript]".
struct Step {
  bool is_attribute = false;
  std::string text;
};

struct Path {
  std::string name;
  std::vector<Step> steps;
};

// Whether a path can start with it.
bool is_name(std::string_view text);

// From `self.layers[0].weight` or `batch["x"][:2]`. Throws an Error for any other expression.
Path parse_path(std::string_view expression);

// An object as a subscript that follow() takes: its repr if that is short and plain, else its
// address.
std::string key_text(Values& values, cpython::Object key);

// Reads as Python would, but runs no code. Throws an Error that says which step fails, and why.
ValueContent follow(Values& values, ValueContent value, const Path& path,
                    Overrides overrides = Overrides::kBypass);

}  // namespace pyext
