// IPython, and the kernel that runs it for Jupyter.

#include "packs/pack.h"

#include <algorithm>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"

namespace pyext::ipython {
namespace {

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  // A cell's file is named after a hash of its text. The shell's compiler knows the cell's number.
  std::vector<Annotation> frame_annotations(const std::vector<cpython::Frame>& frames) override {
    const auto runner = std::ranges::find_if(frames, [](const cpython::Frame& frame) {
      return frame.code->function.ends_with("run_code") &&
             frame.code->file.ends_with("/IPython/core/interactiveshell.py");
    });
    if (runner == frames.end()) return {};
    cpython::Types& types = values_.types();
    cpython::Object numbers = cpython::find_self(types, *runner);
    for (const std::string_view name : {"compile", "_filename_map"})
      numbers = numbers ? types.own_attribute(numbers, name) : numbers;
    if (!numbers) return {};
    std::vector<Annotation> cells(frames.size(), {"cell"});
    for (size_t i = 0; i < frames.size(); ++i) {
      const cpython::Object number =
          cpython::Dict::of(types.python(), numbers).get(frames[i].code->file);
      if (number && types.of(number).derives_from("int"))
        cells[i].text =
            fmt::format("cell {}", cpython::read_unsigned(types.python(), number).value_or(0));
    }
    return cells;
  }

 private:
  Values& values_;
};

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.wrappers = {{"IPython",
                    {"/IPython/", "/ipykernel/", "/ipykernel_launcher.py",
                     "/traitlets/config/application.py", "/tornado/platform/"},
                    {}}};
  pack.make_reader = new_reader<Reader>;
  return pack;
}

}  // namespace pyext::ipython
