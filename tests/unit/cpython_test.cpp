#include <gtest/gtest.h>

#include "fake_target.h"
#include "inspect/cpython/frames.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/cpython/line_table.h"
#include "inspect/cpython/source.h"

namespace pyext::cpython {
namespace {

using namespace std::string_view_literals;

Layout layout_of(int minor, int micro = 0, Bytes debug_offsets = {}) {
  return find_layout({3, minor, micro, ""}, false, debug_offsets, x86_64_architecture())
      .value_or(Layout{});
}

TEST(Version, FromNumberAndText) {
  EXPECT_EQ(Version::from_hex(0x030f00c2).text(), "3.15.0rc2");
  EXPECT_EQ(Version::parse("3.8.20 | packaged").value_or(Version{}).text(), "3.8.20");
  EXPECT_FALSE(Version::parse("3.8 (default)"));
}

TEST(Layout, FollowsChangesWithinASeries) {
  EXPECT_EQ(layout_of(7, 0).runtime.gil.offset, layout_of(7, 3).runtime.gil.offset);
  EXPECT_NE(layout_of(7, 3).runtime.gil.offset, layout_of(7, 17).runtime.gil.offset);
  EXPECT_FALSE(find_layout({3, 6, 0, ""}, false, {}, x86_64_architecture()));
  EXPECT_FALSE(find_layout({2, 7, 0, ""}, false, {}, x86_64_architecture()));
}

TEST(Layout, PrefersWhatTheInterpreterSaysOfItself) {
  const std::vector<uint64_t> offsets(256, 4242);
  EXPECT_EQ(layout_of(13, 0, std::as_bytes(std::span(offsets))).thread.frame.offset, 4242);
}

TEST(LineTable, ADamagedOneGivesNoLine) {
  EXPECT_EQ(line_at(9, bytes_of("\x02"sv), 10, 4), 0);
  EXPECT_EQ(line_at(10, bytes_of("\x02\x01"sv), 10, 4), 0);
  EXPECT_EQ(line_at(12, bytes_of("\xe8\x7f"sv), 10, 0), 0);
}

TEST(LineTable, InstructionsWithoutALine) {
  EXPECT_EQ(line_at(10, bytes_of("\x02\x80\x02\x01"sv), 10, 0), 0);
  EXPECT_EQ(line_at(10, bytes_of("\x02\x80\x02\x01"sv), 10, 2), 11);
  EXPECT_EQ(line_at(12, bytes_of("\xf8\xe8\x03"sv), 10, 0), 0);
  EXPECT_EQ(line_at(12, bytes_of("\xf8\xe8\x03"sv), 10, 2), 9);
}

TEST(Source, LineEndsOfEveryKind) {
  EXPECT_EQ(decode_source("a\r\nb\rc\n\nd"), (std::vector<std::string>{"a", "b", "c", "", "d"}));
}

TEST(Source, IsReadInTheEncodingThatItDeclares) {
  const auto last_line = [](const char* content) { return decode_source(content).back(); };
  EXPECT_EQ(last_line("# coding: latin-1\ncaf\xe9"), "café");
  EXPECT_EQ(last_line("#!/bin/python\r\n# -*- coding: iso-latin-1-dos -*-\r\ncaf\xe9"), "café");
  EXPECT_EQ(last_line("\n# vim: set fileencoding=cp1252 :\n\x80"), "€");
  EXPECT_EQ(last_line("# coding=iso-8859-15\n\xa4"), "€");
  EXPECT_EQ(last_line("# coding: shift_jis\n\x93\xfa"), "日");
  EXPECT_EQ(last_line("# coding: mac_roman\ncaf\x8e"), "café");
  EXPECT_EQ(last_line("\xef\xbb\xbf# coding: UTF-8-unix\ncafé"), "café");
  EXPECT_EQ(last_line("# coding: utf\ncafé"), "café");
  EXPECT_EQ(last_line("# coding: latin\ncaf\xe9"), "café");
  EXPECT_EQ(last_line("# coding: 1252\n\x80"), "€");
  // Python ignores a declaration that follows code.
  EXPECT_EQ(last_line("x = 1\n# coding: latin-1\ncafé"), "café");
}

TEST(Source, IsRefusedIfItsEncodingDoesNotFit) {
  EXPECT_THROW(decode_source("# coding: no-such\nx = 1"), Error);
  EXPECT_THROW(decode_source("# coding: ascii\ncaf\xe9\n"), Error);
}

struct Damaged : testing::Test {
  FakeTarget target;
  Memory memory{target};
  Python python{memory, layout_of(13), Remote<RuntimeState>(FakeTarget::kStart)};
  const Layout& layout = python.layout;
  Remote<ThreadState> thread{FakeTarget::kStart + 0x1000};
  Remote<FrameData> frame{FakeTarget::kStart + 0x1800};
};

TEST_F(Damaged, FramesThatFormALoop) {
  target.write(thread, layout.thread.frame, frame);
  target.write(frame, layout.frame.owner, layout.frame.first_entry_owner);
  target.write(frame, layout.frame.previous, frame);
  EXPECT_EQ(FrameReader(python).read(thread).why_cut,
            "<unreadable at 0x11800: the frames form a loop>");
}

TEST_F(Damaged, FrameWithoutCode) {
  target.write(thread, layout.thread.frame, frame);
  const FrameChain chain = FrameReader(python).read(thread);
  EXPECT_TRUE(chain.frames.empty());
  EXPECT_NE(chain.why_cut, "");
}

TEST_F(Damaged, ThreadsThatFormALoop) {
  const Remote<InterpreterState> interpreter(FakeTarget::kStart + 0x2000);
  target.write(python.runtime, layout.runtime.interpreters, interpreter);
  target.write(interpreter, layout.interpreter.threads, thread);
  target.write(thread, layout.thread.interpreter, interpreter);
  target.write(thread, layout.thread.next, thread);
  const Runtime runtime = read_runtime(python);
  EXPECT_EQ(runtime.interpreters.at(0).threads.size(), 1);
  EXPECT_EQ(runtime.why_cut, "<unreadable at 0x11000: the list forms a loop>");
}

}  // namespace
}  // namespace pyext::cpython
