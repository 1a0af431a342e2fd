#include "inspect/target/answers.h"

#include <fmt/format.h>

namespace pyext {

Answer to_answer(bool value) {
  return to_answer(int{value});
}

Answer to_answer(int value) {
  return value == 0 ? Answer() : Answer{.numbers = {static_cast<uint32_t>(value)}};
}

Answer to_answer(AddressRange value) {
  return {.numbers = {value.start.value(), value.end.value()}};
}

Answer to_answer(const std::string& value) {
  return value.empty() ? Answer() : Answer{.texts = {value}};
}

Answer to_answer(const std::vector<std::string>& value) {
  return {.texts = value};
}

void from_answer(const Answer& answer, bool& value) {
  value = answer.number(0) != 0;
}

void from_answer(const Answer& answer, int& value) {
  value = static_cast<int>(answer.number(0));
}

void from_answer(const Answer& answer, AddressRange& value) {
  value = {Address(answer.number(0)), Address(answer.number(1))};
}

void from_answer(const Answer& answer, std::string& value) {
  value = answer.text(0);
}

void from_answer(const Answer& answer, std::vector<std::string>& value) {
  value = answer.texts;
}

std::string Answers::question(std::string_view topic, std::string_view subject) {
  return fmt::format("{} {}", topic, subject);
}

std::string Answers::question(std::string_view topic, uint64_t address) {
  return fmt::format("{} {:#x}", topic, address);
}

}  // namespace pyext
