#include <gtest/gtest.h>

#include "control/breakpoint_table.h"
#include "inspect/target/typed_location.h"
#include "support/error.h"

namespace pyext {
namespace {

TEST(TypedLocation, SplitsEveryFormThatUsersAndEditorsType) {
  // The file, line, function and condition.
  using Parts = std::tuple<std::string, int, std::string, std::string>;
  const std::vector<std::pair<std::string, Parts>> cases{
      {"ops.cpp:12", {"ops.cpp", 12, "", ""}},
      {"  ops.cpp: 12 ", {"ops.cpp", 12, "", ""}},
      {"12", {"", 12, "", ""}},
      {"ns::run", {"", 0, "ns::run", ""}},
      {"ns::run(int, char) if n == 3", {"", 0, "ns::run(int, char)", "n == 3"}},
      {"ops.cpp:ns::run", {"ops.cpp", 0, "ns::run", ""}},
      {"ns::name[abi:cxx11]", {"", 0, "ns::name[abi:cxx11]", ""}},
      {"*0x1234", {"", 0, "*0x1234", ""}},
      {"/runs/12:30/train.py:7", {"/runs/12:30/train.py", 7, "", ""}},
      {"it's/train.py:7 if name == 'a'", {"it's/train.py", 7, "", "name == 'a'"}},
      {"train.py:7 if x[1:2] if y else z", {"train.py", 7, "", "x[1:2] if y else z"}},
      {"'my train.py':7", {"my train.py", 7, "", ""}},
      {"'my train.py:7'", {"my train.py", 7, "", ""}},
      {"\"train.py:7 if n\"", {"train.py", 7, "", "n"}},
      {"'what if not/a.py':7 if s == 'b'", {"what if not/a.py", 7, "", "s == 'b'"}},
      {"-source ops.cpp -line 12", {"ops.cpp", 12, "", ""}},
      {"-source /a - b/c -d.py -line 3 if n", {"/a - b/c -d.py", 3, "", "n"}},
      {"-li 3 -s \"a b.py\"", {"a b.py", 3, "", ""}},
      {"-function ns::run(int, char) -label done", {"", 0, "ns::run(int, char)", ""}},
      {"-qualified ns::run", {"", 0, "ns::run", ""}},
      {"-qualified ops.cpp:12", {"ops.cpp", 12, "", ""}},
  };
  for (const auto& [text, parts] : cases) {
    const TypedLocation location = TypedLocation::parse(text);
    EXPECT_EQ(Parts(location.file, location.line, location.function, location.condition), parts)
        << text;
  }
}

TEST(TypedLocation, APythonBreakpointTakesALineOrADottedName) {
  using control::PythonBreakpoint;
  EXPECT_EQ(PythonBreakpoint::parse("./a/../train.py:30 if n").location(), "train.py:30");
  EXPECT_EQ(PythonBreakpoint::parse("model.Net.forward").location(), "model.Net.forward");
  for (const char* wrong : {"train.py", "30", ":30", "train.py:0", "train.py:main", "f()", "a b"})
    EXPECT_THROW(PythonBreakpoint::parse(wrong), Error) << wrong;
}

}  // namespace
}  // namespace pyext
