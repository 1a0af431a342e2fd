#include "inspect/values/array_objects.h"

#include "inspect/values/values.h"

namespace pyext {

cpython::Object object_of_array(Values& values, ArrayHandle array) {
  for (ValueReader* reader : values.readers()) {
    auto* objects = dynamic_cast<ArrayObjects*>(reader);
    if (const cpython::Object object = objects ? objects->object_of(array) : cpython::Object())
      return object;
  }
  return {};
}

}  // namespace pyext
