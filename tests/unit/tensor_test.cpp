#include <gtest/gtest.h>

#include <cmath>

#include "fake_target.h"
#include "frontends/commands/table.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/statistics.h"
#include "inspect/values/path.h"
#include "packs/torch/arguments.h"
#include "packs/torch/identify.h"
#include "support/numbers.h"

namespace pyext::tensor {
namespace {

// The numbers from 0 up, as a [3, 4] of float64.
struct Matrix : testing::Test {
  Matrix() {
    view.shape = {3, 4};
    view.strides = contiguous_strides(view.shape, 8);
    view.data = FakeTarget::kStart;
    for (uint64_t i = 0; i < 12; ++i) set(i, static_cast<double>(i));
  }
  void set(uint64_t position, double value) { target.write(view.data + (8 * position), value); }

  FakeTarget target;
  Memory memory{target};
  View view{"Tensor", DType::named("float64")};
};

TEST_F(Matrix, SlicesAsPythonDoes) {
  const auto values = [&](std::string_view subscript) {
    return elements_text(memory, slice(view, subscript));
  };
  EXPECT_EQ(values("-1, ::-3"), "[11.0,  8.0]\n");
  EXPECT_EQ(values("0, -100:2"), "[0.0, 1.0]\n");
  EXPECT_EQ(values("0, 2:-100:-1"), "[2.0, 1.0, 0.0]\n");
  EXPECT_EQ(values("0, 1::9223372036854775807"), "[1.0]\n");
  EXPECT_EQ(values("2:1"), "[]\n");
  for (const char* bad : {"", "3", "::0", "a", "0, 0, 0", "..., ...", "1:2:3:4"}) {
    EXPECT_THROW(slice(view, bad), Error) << bad;
  }
}

TEST_F(Matrix, FirstNanIsFirstInIndexOrderNotInMemory) {
  set(3, NAN);
  set(4, NAN);
  view.shape = {4, 3};
  view.strides = {8, 32};
  EXPECT_EQ(outliers_text(measure(memory, view), view), "2 NaN, the first at [0, 1]");
}

TEST_F(Matrix, DeviationSurvivesALargeMean) {
  for (uint64_t i = 0; i < 12; ++i) set(i, 1e15 + static_cast<double>(i));
  EXPECT_EQ(measure(memory, view).squares, 143);
}

TEST_F(Matrix, MissingMemoryIsSaidBesideTheShape) {
  view.data = Address(0x9000);
  EXPECT_EQ(summary(memory, view),
            "<Tensor [3, 4] float64 cpu: <unreadable at 0x9000: no memory there>>");
}

TEST(Shape, RefusesWhatCannotBe) {
  EXPECT_THROW(check_shape(std::vector<int64_t>{-1}, {}), ReadError);
  EXPECT_THROW(check_shape(std::vector<int64_t>{1L << 40, 0, 1L << 40}, {}), ReadError);
}

TEST(Numbers, AsPythonWritesThem) {
  EXPECT_EQ(float_repr(1e15), "1000000000000000.0");
  EXPECT_EQ(float_repr(1e16), "1e+16");
  EXPECT_EQ(complex_repr(0, -2), "-2j");
  EXPECT_EQ(complex_repr(1.5, 2), "(1.5+2j)");
}

TEST(Torch, FindsTensorsAmongParameters) {
  const auto found = torch::tensor_parameters(
      "at::native::f(c10::ArrayRef<long>, double, at::Tensor const&, Unknown, at::Tensor const&)",
      x86_64_architecture().abi());
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].position, 2);
  EXPECT_EQ(found[0].word, 2);
}

TEST(Torch, ReadsItsVersionModule) {
  EXPECT_EQ(torch::version_in_module("__all__ = ['__version__']\n__version__ = '2.9.1+cu130'\n"),
            "2.9.1+cu130");
}

TEST(Arguments, KeepAnExpressionWhole) {
  const Arguments arguments =
      parse_arguments(find_command("print-tensor"), R"(-stats b["x y"][0, -1] --save 'a b.npy')");
  EXPECT_EQ(arguments.expression(), R"(b["x y"][0, -1])");
  EXPECT_TRUE(arguments.has("stats"));
  EXPECT_EQ(arguments.options.at("save"), "a b.npy");
  EXPECT_EQ(parse_path(arguments.expression()).steps.size(), 2);
}

}  // namespace
}  // namespace pyext::tensor
