// Renders many templates in one process. Each input line is the JSON [template, variables]. Each output line
// is 0 or an error code, a space, and the text or the message as a JSON string.
#include <iostream>

#include "jinja/json.h"
#include "jinja/print.h"
#include "jinja/template.h"

int main() {
  using namespace quern;
  using namespace quern::jinja;
  for (std::string line; std::getline(std::cin, line);) {
    int code = 0;
    MarkedText text;
    try {
      const Items job = JsonReader().read(line, "the job").as_items();
      text = Template(job.at(0).as_string()).render(job.at(1).as_dict());
    } catch (...) {
      code = static_cast<int>(current_error().code());
      text = {current_error().what()};
    }
    Budget budget;
    std::cout << code << ' ' << to_json(Value::string(text), {}, budget).text << '\n';
  }
}
