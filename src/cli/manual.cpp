// `manual`: the man page, in roff.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/outline.h"

namespace quern::cli {
namespace {

std::string roff_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    switch (c) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;  // or it would be set as a hyphen, which no shell takes
      case '\'': escaped += "\\(aq"; break;
      case '`': escaped += "\\(ga"; break;
      default:
        if (c == '.' && (escaped.empty() || escaped.back() == '\n')) escaped += "\\&";
        escaped += c;
    }
  }
  return escaped;
}

std::string roff_option(const OptionOutline& option) {
  std::string title;
  for (const std::string& name : option.names)
    title += fmt::format("{}\\fB{}\\fR", title.empty() ? "" : ", ", roff_text(name));
  if (!option.value.empty()) title += fmt::format("{}\\fI{}\\fR", title.empty() ? "" : " ", option.value);
  return fmt::format(".TP\n{}\n{}\n", title, roff_text(option.help));
}

std::string roff_command(const CommandOutline& command) {
  std::string text = ".SS quern " + command.name;
  for (const OptionOutline& positional : command.positionals) text += ' ' + positional.value;
  text += fmt::format("\n{}.\n", roff_text(command.summary));
  if (!command.footer.empty()) text += roff_text(command.footer) + '\n';
  for (const OptionOutline& positional : command.positionals) text += roff_option(positional);
  for (const OptionOutline& option : command.options) text += roff_option(option);
  return text;
}

}  // namespace

void manual_command(const Arguments& /*arguments*/, Console& console) {
  std::string text = fmt::format(R"(.TH QUERN 1 "" "quern {}"
.SH NAME
quern \- {}
.SH SYNOPSIS
\fBquern\fR \fICOMMAND\fR [\fIOPTIONS\fR]
.br
\fBquern \-\-help\fR | \fB\-\-version\fR
.SH DESCRIPTION
Results go to standard output; progress, timings and warnings go to standard error.
An option's default is given in brackets.
.SH COMMANDS
)",
                                 quern_version(), program_purpose);
  for (const CommandOutline& command : command_outlines()) text += roff_command(command);
  text += fmt::format(".SH EXIT STATUS\n{}\n.SH EXAMPLES\n.nf\n", exit_statuses);
  for (const std::string_view example : usage_examples) text += roff_text(example) + '\n';
  console.output(text + R"(.fi
.SH SEE ALSO
The full documentation is installed in \fIshare/doc/quern\fR.
Its page \fIdocs/command\-line.md\fR lists the environment variables.
)");
}

}  // namespace quern::cli
