#include "jinja/template.h"

#include "jinja/evaluator.h"
#include "jinja/limits.h"

namespace quern::jinja {
namespace {

template <class Action>
auto naming_the_line(Action action) {
  int line = 1;
  try {
    return action(line);
  } catch (const Error& error) {
    if (error.code() != Code::bad_file) throw;
    reject("line {} of the chat template: {}", line, error.what());
  }
}

Node compile(std::string_view source) {
  if (source.size() > max_source_bytes) {
    reject("the chat template has {} bytes, more than the limit of {}", with_commas(source.size()),
           with_commas(max_source_bytes));
  }
  return naming_the_line([&](int& line) { return parse(tokenize(source, line), line); });
}

}  // namespace

Template::Template(std::string_view source) : root_(compile(source)) {}

MarkedText Template::render(const Dict& variables) const {
  return naming_the_line([&](int& line) { return evaluate(root_, variables, line); });
}

}  // namespace quern::jinja
