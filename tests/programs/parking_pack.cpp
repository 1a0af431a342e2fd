// A pack for a made-up scheduler, which parks a generator in a variable of libwidgets.so. It uses
// what the example of docs/packs.md leaves out: annotations, suspended stacks, facts and values.
// It knows the generators of Python 3.11 and later.

#include "packs/pack.h"

#include "packs/printing.h"

namespace pyext::parking {
namespace {

std::optional<Address> parking_place(Process& process) {
  Library* library = process.libraries().named("libwidgets.so");
  return library ? library->find("widgets_parked") : std::nullopt;
}

class Reader final : public ValueReader {
 public:
  explicit Reader(Values& values) : values_(values) {}

  std::optional<std::string> text_of(cpython::Object, const cpython::Type& type) override {
    if (type.name == "Gauge") throw Error("gauges are too hard");
    return std::nullopt;
  }

  std::vector<Annotation> frame_annotations(const std::vector<cpython::Frame>& frames) override {
    std::vector<Annotation> annotations;
    annotations.reserve(frames.size());
    for (const cpython::Frame& frame : frames) {
      const std::string& function = frame.code->function;
      annotations.push_back({"event", function.starts_with("on_") ? function.substr(3) : ""});
    }
    return annotations;
  }

  std::vector<SuspendedFrames> suspended_stacks(Capture&) override {
    const std::optional<Address> place = parking_place(values_.process());
    if (!place) return {};
    const auto generator = values_.memory().read<cpython::Object>(*place);
    if (values_.types().of(generator).name != "generator") throw Error("no generator is parked");
    const cpython::Python& python = values_.types().python();
    const auto frame =
        cpython::FrameReader(python).read_frame(python.layout.generator.frame.in(generator));
    if (!frame) return {};
    return {{.kind = "handler", .name = "parked", .frames = {*frame}}};
  }

 private:
  Values& values_;
};

void explain(Stop& /*stop*/, const ProcessStacks& stacks, Diagnosis& diagnosis) {
  if (stacks.suspended.empty()) return;
  diagnosis.findings.push_back({.kind = "parked",
                                .cause = "A handler is parked.",
                                .facts = {{"count", std::ssize(stacks.suspended)}},
                                .evidence = {"Nothing has resumed it."},
                                .remedy = "Resume it."});
}

void list_variables(Context& context, const Arguments& /*arguments*/) {
  Stop& stop = context.stop();
  for (const SuspendedStack& stack : stop.read_stacks({}).suspended) {
    for (const auto& [name, value] : stop.variables(stack.frames.at(0))) {
      print_line(context, fmt::format("{}: {} = {}", name, value.type(), value.summary()));
      for (const auto& [step, child] : value.children(1, 2))
        print_line(context, fmt::format("  {} = {}", step, child.summary()));
    }
  }
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.applies_to = [](Process& process) { return parking_place(process).has_value(); };
  pack.make_reader = new_reader<Reader>;
  pack.diagnose = explain;
  pack.commands = {{.name = "parked", .summary = "List its variables.", .run = list_variables}};
  return pack;
}

}  // namespace pyext::parking
