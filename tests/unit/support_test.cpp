#include <gtest/gtest.h>

#include "apps/setup/init_file.h"
#include "platform/elf/notes.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "support/utf8.h"

namespace pyext {
namespace {

TEST(Text, PrintableKeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("é 计算 🙂"), "é 计算 🙂");
  EXPECT_EQ(printable("a\x1b[0m\n\x7f"), R"(a\x1b[0m\x0a\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\x9b)");
  EXPECT_EQ(printable("\xe2\x80\xa8"), R"(\u2028)");
  EXPECT_EQ(printable("\xc0\xaf \xed\xa0\x80 \xe8\xae"), R"(\xc0\xaf \xed\xa0\x80 \xe8\xae)");
}

TEST(Text, EncodesEachWidthOfUtf8) {
  std::string text;
  for (const char32_t code : {U'a', U'é', U'计', U'🙂'}) append_utf8(text, code);
  EXPECT_EQ(text, "aé计🙂");
}

TEST(Text, Numbers) {
  EXPECT_EQ(with_commas(999), "999");
  EXPECT_EQ(count_of(1, "frame"), "1 frame");
  EXPECT_EQ(count_of(1'000'000, "frame"), "1,000,000 frames");
  EXPECT_EQ(parse_unsigned("0x1f", 16), 31);
  EXPECT_FALSE(parse_unsigned("12a"));
  EXPECT_FALSE(parse_unsigned(""));
}

TEST(Interrupt, EndsALongWalkOnlyWithinItsScope) {
  const auto walk = [] {
    for (int step = 0; step < 10'000; ++step) check_interrupt();
  };
  {
    const InterruptScope scope([] { return true; });
    EXPECT_THROW(walk(), Interrupted);
  }
  EXPECT_NO_THROW(walk());
}

TEST(Cursor, RefusesToReadPastTheEnd) {
  using namespace std::string_view_literals;
  Cursor cursor(bytes_of("ab\0cd"sv), "the sample");
  EXPECT_EQ(cursor.read_string(), "ab");
  EXPECT_THROW(cursor.read_string(), Error);
  EXPECT_THROW(cursor.read<uint32_t>(), Error);
  EXPECT_EQ(cursor.read<char>(), 'c');
}

TEST(Notes, KeepsThoseBeforeACut) {
  using namespace std::string_view_literals;
  const std::string note("\4\0\0\0\2\0\0\0\3\0\0\0GNU\0id\0\0"sv);
  const std::string two = note + note;
  const auto notes = parse_notes(bytes_of(two).first(two.size() - 3));
  ASSERT_EQ(notes.size(), 1);
  EXPECT_EQ(notes[0].owner, "GNU");
  EXPECT_EQ(text_of(notes[0].data), "id");
}

TEST(InitFile, CorrectsALineWhereItStands) {
  EXPECT_EQ(with_load_line("a\nsource /old/share/pyext/pyext.gdb\nb\n",
                           "source /new/share/pyext/pyext.gdb"),
            "a\nsource /new/share/pyext/pyext.gdb\nb\n");
}

TEST(InitFile, LeavesOtherLinesAlone) {
  const std::string content = "# source /x/share/pyext/pyext.gdb\nsource /mine/pyext.gdb\n";
  EXPECT_EQ(without_load_line(with_load_line(content, "source /new/share/pyext/pyext.gdb")),
            content);
}

}  // namespace
}  // namespace pyext
