#include "inspect/values/reach.h"

#include "inspect/values/object_walker.h"

namespace pyext {

Reach reach_tensors(Values& values, const std::vector<const cpython::Frame*>& frames) {
  Reach reach;
  size_t frame = 0;
  ObjectWalker walker(values, {1'000'000, 1'000'000, 32},
                      [&](cpython::Object object, const std::string& path) {
                        auto view = values.view_of(object);
                        if (!view) return true;
                        const ArrayHandle grad = view->grad;
                        reach.tensors.push_back({frame, path, std::move(*view)});
                        if (grad)
                          reach.tensors.push_back({frame, path + ".grad", values.read_array(grad)});
                        return false;
                      });
  for (; frame < frames.size(); ++frame) {
    walker.add_locals(*frames[frame]);
    walker.walk();
  }
  reach.complete = walker.complete();
  return reach;
}

}  // namespace pyext
