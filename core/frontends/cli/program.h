#pragma once

#include <CLI/CLI.hpp>
#include <string_view>

#include "apps/save/recording.h"
#include "inspect/stack/outline.h"
#include "packs/context.h"

// The parts of the pyext program.
namespace pyext::cli {

inline constexpr int kFailure = 1;
inline constexpr int kBadUsage = 2;

// Each adds subcommands, which run as they are parsed and may set the exit status.
void add_inspect_commands(CLI::App& app, int& status);
void add_run_command(CLI::App& app, const std::vector<std::string>& after_dashes);
void add_fold_options(CLI::App& command, FoldChoices& choices);
void add_hang_option(CLI::App& command, double& seconds);
void add_save_options(CLI::App& command, save::SaveOptions& options, bool takes_folder);
void add_watch_command(CLI::App& app);  // hidden, for the Python package
void add_merge_command(CLI::App& app);
void add_dap_command(CLI::App& app, int& status);
void add_build_commands(CLI::App& app);
void add_setup_commands(CLI::App& app, int& status);

// `pyext py-spy` has py-spy's syntax, so pyext's parser only lists it. Returns the exit status.
int run_as_py_spy(const std::vector<std::string>& arguments);
void list_py_spy_command(CLI::App& app);

// For the shells' completion: prints what the last of these words may become.
void complete_words(const CLI::App& app, const std::vector<std::string>& words);
// The text of docs/commands.md.
std::string command_reference(const CLI::App& app);

// Throws an Error if it cannot.
void write_output(std::string_view text);
void write_line(std::string_view line);
void report_failure(std::string_view message);
Output standard_output();

}  // namespace pyext::cli
