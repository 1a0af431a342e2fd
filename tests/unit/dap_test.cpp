#include <gtest/gtest.h>

#include "control/hit_rule.h"
#include "frontends/dap/console.h"
#include "frontends/dap/framing.h"
#include "frontends/dap/source_map.h"

namespace pyext::dap {
namespace {

TEST(MessageReader, TakesMessagesThatArriveByteByByte) {
  const Json message{{"seq", 1}, {"text", "né\r\n\r\nContent-Length: 2"}};
  MessageReader reader;
  std::vector<Json> taken;
  for (const char byte : framed(message) + framed(message)) {
    reader.add({&byte, 1});
    if (auto each = reader.take()) taken.push_back(std::move(*each));
  }
  EXPECT_EQ(taken, std::vector<Json>(2, message));
}

TEST(MessageReader, GoesOnAfterDamage) {
  for (const std::string& damage :
       {std::string("Content-Length: -1\r\n\r\n{}"), std::string("Content-Length: 1\r\n\r\n{}"),
        std::string("Content-Length: 99999999999\r\n\r\n"), std::string("Other: 2\r\n\r\n{}"),
        std::string(10'000, 'x')}) {
    MessageReader reader;
    reader.add(damage);
    EXPECT_THROW(reader.take(), Error) << damage;
    reader.add("Content-Length: 9\r\nContent-Type: any\r\n\r\n{\"seq\":2}");
    EXPECT_EQ(reader.take(), Json({{"seq", 2}})) << damage;
  }
}

TEST(SourceMap, ReplacesTheLongestWholeFolder) {
  SourceMap sources;
  sources.set_folders({{"sourceFileMap", {{"/build", "/home/src/"}, {"/build/vendor", "/opt"}}}});
  EXPECT_EQ(sources.to_editor("/build/ops/../a.cpp"), "/home/src/a.cpp");
  EXPECT_EQ(sources.to_editor("/build/vendor/b.h"), "/opt/b.h");
  EXPECT_EQ(sources.to_editor("/builder/c.cpp"), "/builder/c.cpp");
  EXPECT_EQ(sources.to_program("/home/src/a.cpp"), "/build/a.cpp");
}

TEST(HitRule, AllowsTheHitsThatItNames) {
  const auto hits = [](std::string_view text) {
    std::string allowed;
    for (uint64_t hit = 1; hit <= 6; ++hit)
      allowed += control::HitRule::parse(text).allows(hit) ? std::to_string(hit) : "";
    return allowed;
  };
  for (const auto& [text, expected] : std::map<std::string, std::string>{{"", "123456"},
                                                                         {" 3 ", "3"},
                                                                         {"== 3", "3"},
                                                                         {">3", "456"},
                                                                         {">= 3", "3456"},
                                                                         {"<3", "12"},
                                                                         {"<=3", "123"},
                                                                         {"% 3", "36"}})
    EXPECT_EQ(hits(text), expected) << text;
  for (const char* wrong : {"0", "%0", "-1", "=>3", "3 times", ">"})
    EXPECT_THROW(control::HitRule::parse(wrong), Error) << wrong;
}

TEST(ConsoleCommand, LeavesExpressionsAlone) {
  for (const char* expression :
       {"diagnose", "pyext", "pyext + 1", "pyext = 2", "a-b", "-executed", "py - bt"})
    EXPECT_FALSE(ConsoleCommand::parse(expression)) << expression;
  EXPECT_EQ(ConsoleCommand::parse(" py-bt  all").value_or(ConsoleCommand{"none", "none"}).line,
            "all");
  EXPECT_EQ(ConsoleCommand::parse("pyext diagnose").value_or(ConsoleCommand{"none", "none"}).name,
            "diagnose");
  EXPECT_EQ(ConsoleCommand::parse("-exec info frame").value_or(ConsoleCommand{"none", "none"}).name,
            "");
}

}  // namespace
}  // namespace pyext::dap
