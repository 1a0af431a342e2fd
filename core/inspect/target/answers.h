#pragma once

// What pyext has worked out from the files of a target, kept so that a snapshot needs no files.
// Code that reads such a file puts its question through here:
//
//   binary.answers().ask("operator", name, [&] { return search_the_file(name); });
//
// Usually that only calls the function. While a snapshot is taken it also keeps the result, and for
// a snapshot it returns the result that was kept. docs/snapshot-format.md lists the topics.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "platform/memory/address.h"

namespace pyext {

// A type can be an answer if it has a to_answer() and a from_answer(). The second may get any
// numbers and texts at all. An empty answer stands for the type's default value, such as "no such
// symbol".
struct Answer {
  std::vector<uint64_t> numbers;
  std::vector<std::string> texts;

  bool empty() const { return numbers.empty() && texts.empty(); }
  // These give 0 or an empty text beyond the end.
  uint64_t number(size_t i) const { return i < numbers.size() ? numbers[i] : 0; }
  std::string_view text(size_t i) const {
    return i < texts.size() ? std::string_view(texts[i]) : std::string_view();
  }
};

Answer to_answer(bool value);
Answer to_answer(int value);
Answer to_answer(AddressRange value);
Answer to_answer(const std::string& value);
Answer to_answer(const std::vector<std::string>& value);
void from_answer(const Answer& answer, bool& value);
void from_answer(const Answer& answer, int& value);
void from_answer(const Answer& answer, AddressRange& value);
void from_answer(const Answer& answer, std::string& value);
void from_answer(const Answer& answer, std::vector<std::string>& value);

template <class T>
Answer to_answer(const std::optional<T>& value) {
  return value ? to_answer(*value) : Answer();
}
template <class T>
void from_answer(const Answer& answer, std::optional<T>& value) {
  from_answer(answer, value.emplace());
}

class Answers {
 public:
  // By the topic, a space, and the subject.
  using Table = std::map<std::string, Answer, std::less<>>;

  Answers() = default;
  // A question that `saved` lacks gets the default value, and `on_miss` is called.
  Answers(Table saved, std::function<void()> on_miss)
      : mode_(Mode::kSaved), table_(std::move(saved)), on_miss_(std::move(on_miss)) {}
  // Other saved answers of the same snapshot.
  Answers with_table(Table saved) const { return {std::move(saved), on_miss_}; }

  void start_recording() { mode_ = mode_ == Mode::kOff ? Mode::kRecording : mode_; }
  bool is_recording() const { return mode_ == Mode::kRecording; }
  bool is_saved() const { return mode_ == Mode::kSaved; }
  const Table& table() const { return table_; }

  // `subject` is a text or an address. A view in a saved answer lives as long as this object.
  template <class Subject, class Compute>
  std::invoke_result_t<Compute> ask(std::string_view topic, const Subject& subject,
                                    const Compute& compute) {
    std::invoke_result_t<Compute> result{};
    if (mode_ == Mode::kSaved) {
      const auto found = table_.find(question(topic, subject));
      if (found == table_.end()) {
        on_miss_();
      } else if (!found->second.empty()) {
        from_answer(found->second, result);
      }
      return result;
    }
    result = compute();
    if (mode_ == Mode::kRecording) table_[question(topic, subject)] = to_answer(result);
    return result;
  }

 private:
  enum class Mode : uint8_t { kOff, kRecording, kSaved };

  static std::string question(std::string_view topic, std::string_view subject);
  static std::string question(std::string_view topic, uint64_t address);

  Mode mode_ = Mode::kOff;
  Table table_;
  std::function<void()> on_miss_;
};

// What a snapshot has in place of a library's file.
struct SavedLibrary {
  std::vector<std::byte> headers;  // an ELF file whose sections have no content; empty if none
  std::string problem;             // see Library::problem
  Answers::Table answers;
};

}  // namespace pyext
