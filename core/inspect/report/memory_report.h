#pragma once

#include <optional>
#include <string>

#include "inspect/heap/survey.h"
#include "inspect/report/json.h"
#include "inspect/report/style.h"

// What py-memory prints. `pause` is for how many seconds it kept a live process stopped.
namespace pyext {

// Lists the `type_count` types that take the most.
std::string memory_as_text(const heap::Survey& survey, size_t type_count,
                           std::optional<double> pause, const Style& style);
std::string memory_as_text(const heap::ValueSurvey& survey, std::optional<double> pause,
                           const Style& style);

std::string memory_as_json(const heap::Survey& survey, int pid, std::optional<double> pause);
std::string memory_as_json(const heap::ValueSurvey& survey, int pid, std::optional<double> pause);

json::Json holder_as_json(const heap::Holder& holder);

}  // namespace pyext
