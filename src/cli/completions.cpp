// `completions`: a script that teaches a shell the commands and their options.
#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "cli/commands.h"
#include "cli/outline.h"

namespace quern::cli {
namespace {

using Outlines = std::vector<CommandOutline>;

bool takes_path(const OptionOutline& option) {
  const std::string& value = option.value;
  return value == "MODEL" || value == "FILE" || value == "AUDIO" || value.starts_with("F.") ||
         option.help.find("GGUF file") != std::string::npos;
}

// The words that its help lists as "a, b or c", with spaces between.
std::string choices_of(const OptionOutline& option) {
  const std::string& value = option.value;
  if (value != "FORMAT" && value != "KIND" && value != "TYPE" && value != "SHELL") return "";
  const auto words = split_list(option.help, ' ');
  const auto conjunction = std::ranges::find(words, "or");
  if (conjunction == words.begin() || words.end() - conjunction < 2) return "";
  auto first = conjunction - 1;
  while (first != words.begin() && first[-1].ends_with(',')) --first;
  std::string choices = fmt::format("{} {}", fmt::join(first, conjunction, " "), conjunction[1]);
  std::erase_if(choices, [](char c) { return c == ',' || c == ';'; });
  return choices;
}

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// For zsh and fish alike, given that fish's backslashes are doubled first.
std::string single_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return quoted + '\'';
}

std::string bash_action(const OptionOutline& option) {
  return takes_path(option) ? "compopt -o default" : fmt::format("words='{}'", choices_of(option));
}

std::string bash_script(const Outlines& commands) {
  std::string names;
  std::string cases;
  for (const CommandOutline& command : commands) {
    names += command.name + ' ';
    std::string options;
    for (const OptionOutline& option : command.options) {
      options += fmt::format("{} ", fmt::join(option.names, " "));
      if (option.value.empty()) continue;
      cases += fmt::format("    {0}:{1}:*) {2} ;;\n", command.name,
                           fmt::join(option.names, ":* | " + command.name + ':'), bash_action(option));
    }
    cases += fmt::format("    {}:*:-*) words='{}' ;;\n", command.name, options);
    if (!command.positionals.empty())
      cases += fmt::format("    {}:*) {} ;;\n", command.name, bash_action(command.positionals.front()));
  }
  return fmt::format(R"sh(_quern() {{
  local words= command=${{COMP_WORDS[1]}} previous=$3
  ((COMP_CWORD > 1)) || command=
  [[ $previous != = ]] || previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  case $command:$previous:$2 in
    :*) words='{0}--help --version' ;;
{1}  esac
  COMPREPLY=($(compgen -W "$words" -- "$2"))
}}
complete -F _quern quern
)sh",
                     names, cases);
}

std::string zsh_value(const OptionOutline& option) {
  if (option.value.empty()) return "";
  const std::string choices = choices_of(option);
  const std::string action = takes_path(option) ? "_files" : choices.empty() ? " " : '(' + choices + ')';
  return fmt::format(":{}:{}", with_backslashes(option.value, ":"), action);
}

std::string zsh_script(const Outlines& commands) {
  std::string names;
  std::string cases;
  for (const CommandOutline& command : commands) {
    names += fmt::format("    {}\n", single_quoted(command.name + ':' + command.summary));
    cases += fmt::format("    {}) _arguments", command.name);
    const auto add = [&](const std::string& word) { cases += " \\\n      " + single_quoted(word); };
    for (const OptionOutline& option : command.options) {
      for (const std::string& name : option.names) {
        const bool may_join = name.starts_with("--") && !option.value.empty();
        add(fmt::format("*{}{}[{}]{}", name, may_join ? "=" : "", with_backslashes(option.help, "[]\\"),
                        zsh_value(option)));
      }
    }
    for (const OptionOutline& positional : command.positionals) {
      const bool repeats = &positional != command.positionals.data();  // the files after the model
      add((repeats ? "*" : "") + zsh_value(positional));
    }
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef quern
_quern() {{
  local -a names=(
{}  )
  if ((CURRENT == 2)); then
    _describe command names
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
# It is either found in $fpath, or sourced.
if [[ $funcstack[1] == _quern ]]; then _quern "$@"; else compdef _quern quern; fi
)sh",
                     names, cases);
}

std::string fish_value(const OptionOutline& option) {
  const std::string choices = choices_of(option);
  return takes_path(option) ? " -F" : choices.empty() ? " -f" : " -f -a " + single_quoted(choices);
}

std::string fish_script(const Outlines& commands) {
  const auto described = [](const std::string& text) {
    return " -d " + single_quoted(with_backslashes(text, "\\")) + '\n';
  };
  std::string text = R"sh(function __quern_runs
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end
complete -c quern -f
)sh";
  for (const CommandOutline& command : commands) {
    text += "complete -c quern -n __quern_runs -a " + command.name + described(command.summary);
    const std::string start = fmt::format("complete -c quern -n '__quern_runs {}'", command.name);
    if (!command.positionals.empty()) text += start + fish_value(command.positionals.front()) + '\n';
    for (const OptionOutline& option : command.options) {
      text += start;
      for (const std::string& name : option.names) {
        text += name.starts_with("--") ? " -l " + name.substr(2)
                                       : (name.size() == 2 ? " -s " : " -o ") + name.substr(1);
      }
      if (!option.value.empty()) text += " -r" + fish_value(option);
      text += described(option.help);
    }
  }
  return text;
}

}  // namespace

void completions_command(const Arguments& arguments, Console& console) {
  if (arguments.shell == "bash") return console.output(bash_script(command_outlines()));
  if (arguments.shell == "zsh") return console.output(zsh_script(command_outlines()));
  if (arguments.shell == "fish") return console.output(fish_script(command_outlines()));
  throw UsageError(fmt::format("there are completions for bash, zsh and fish, not \"{}\"", arguments.shell));
}

}  // namespace quern::cli
