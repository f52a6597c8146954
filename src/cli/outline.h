// The commands and their options as the parser has them, for what is generated from them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quern::cli {

struct OptionOutline {
  std::vector<std::string> names;  // with their dashes; none for a positional argument
  std::string value;               // such as FILE; empty for a flag
  std::string help;
};

struct CommandOutline {
  std::string name;
  std::string summary;
  std::string footer;
  std::vector<OptionOutline> positionals;
  std::vector<OptionOutline> options;
};

std::vector<CommandOutline> command_outlines();

constexpr std::string_view program_purpose = "runs language, speech and image models";
constexpr std::string_view exit_statuses =
    "The exit status is 0 when done, 1 on failure and 2 for wrong usage.";
constexpr std::string_view usage_examples[] = {
    R"(quern run HuggingFaceTB/SmolLM2-135M-Instruct -p "Why is the sky blue?")",
    "quern convert ./my-model -o my-model.gguf --type q4_k_m"};

}  // namespace quern::cli
