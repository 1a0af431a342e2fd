#include "platform/runtime/names.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "packs/torch/conventions.h"

namespace pyext {
namespace {

TEST(Demangle, DropsTheOptimisersSuffixes) {
  EXPECT_EQ(demangle("_ZN2at6native4reluERKNS_6TensorE.cold"),
            "at::native::relu(at::Tensor const&)");
  EXPECT_EQ(demangle("take_gil.lto_priv.0"), "take_gil");
  EXPECT_EQ(demangle("i"), "i");
}

TEST(Demangle, ReadsBothOfRustsManglings) {
  EXPECT_EQ(demangle("_RNvMs3_NtCs1a_4pool5latchNtB5_5Latch4wait.llvm.77"),
            "<pool::latch::Latch>::wait");
  EXPECT_EQ(
      demangle("_ZN41_$LT$a..Row$u20$as$u20$core..ops..Add$GT$3add17h0123456789abcdefE.llvm.77"),
      "<a::Row as core::ops::Add>::add");
  EXPECT_EQ(demangle("_RESET"), "_RESET");
}

TEST(Demangle, KeepsTheDotsOfGo) {
  EXPECT_EQ(short_name(demangle("example.com/db.(*Store).Get")), "example.com/db.(*Store).Get");
  EXPECT_EQ(demangle("runtime.futex.abi0"), "runtime.futex");
}

TEST(ShortName, DropsRustsArgumentsAndTheTraitsPath) {
  EXPECT_EQ(short_name("<a::List<fn() -> u8> as b::c::Read>::read::<d::Plain>::{closure#0}"),
            "<a::List<…> as Read>::read<…>::{closure#0}");
  EXPECT_EQ(short_name("core::slice::<impl [T]>::sort"), "core::slice::<impl [T]>::sort");
}

TEST(Demangle, ReadsALongName) {
  const std::string long_name = "_ZN3c104impl4wrapI3000" + std::string(3000, 'a') + "E4callEv";
  EXPECT_EQ(short_name(demangle(long_name)), "c10::impl::wrap<…>::call");
}

TEST(Demangle, LeavesAHostileNameAsItIs) {
  const std::string deep = "_Z1f" + std::string(1'000'000, 'P') + "i";
  EXPECT_EQ(demangle(deep), deep);
  EXPECT_LT(short_name(deep).size(), 300U);
  // Each parameter is a template with two copies of the one before.
  std::string doubling = "_Z1f1aIiE";
  for (const char last : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"))
    doubling += fmt::format("S_IS{0}_S{0}_E", last);
  EXPECT_EQ(demangle(doubling), doubling);
  const std::string nested = "_Z1f" + std::string(8000, 'P') + "i";
  EXPECT_FALSE(demangle(nested).empty());
}

TEST(ShortName, Cases) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"main", "main"},
      {"a::(anonymous namespace)::f(int) const &", "a::f"},
      {"void kernel<float>(float*)", "kernel<float>"},
      {"std::vector<int, std::allocator<int> >::push_back(int&&)", "std::vector<…>::push_back"},
      {"std::enable_if<(1>0), int>::type const* f<(1<2)>()", "f<…>"},
      {"decltype ({parm#1}()) call<F>(F)", "call<F>"},
      {"f(int)::{lambda(long, long)#2}::operator()(long, long) const", "f::{lambda}"},
      {"Node::operator()(std::vector<int>&&)", "Node::operator()"},
      {"operator<<(std::ostream&, T const&)", "operator<<"},
      {"bool operator< <int>(A<int>, A<int>)", "operator<<int>"},
      {"A operator+<int>(A, A)", "operator+<int>"},
      {"operator new(unsigned long)", "operator new"},
      {"A::operator bool() const", "A::operator bool"},
      {"A::operators(int)", "A::operators"},
      {"A::name[abi:cxx11]() const", "A::name"},
      {"non-virtual thunk to A::run()", "A::run"},
      {"broken<(", "broken<…>"},
  };
  for (const auto& [full, wanted] : cases) EXPECT_EQ(short_name(full), wanted) << full;
}

TEST(OperatorName, IsCutFromItsOverloadByTheLibrarysStrings) {
  using namespace std::string_view_literals;
  const auto strings = "aten::add\0aten::add_\0aten::max\0aten::max_pool2d\0aten::max.dim(T)\0"sv;
  EXPECT_EQ(torch::operator_name("addmm", strings), "aten::addmm");
  EXPECT_EQ(torch::operator_name("add_Tensor", strings), "aten::add");
  EXPECT_EQ(torch::operator_name("add__Tensor", strings), "aten::add_");
  EXPECT_EQ(torch::operator_name("max_dim", strings), "aten::max");
  EXPECT_EQ(torch::operator_name("max_pool2d", strings), "aten::max_pool2d");
  EXPECT_EQ(torch::operator_name("not_there", strings), "aten::not_there");
}

}  // namespace
}  // namespace pyext
