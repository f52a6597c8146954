// Renders many chats in one process. Each input line is the JSON [template, request as a string, whether to
// add the generation prompt]. Each output line is 0 or an error code, a space, and the prompt or the message
// as a JSON string.
#include <iostream>

#include "chat/chat_template.h"
#include "jinja/json.h"
#include "jinja/print.h"

int main() {
  using namespace quern;
  using namespace quern::jinja;
  for (std::string line; std::getline(std::cin, line);) {
    int code = 0;
    MarkedText text;
    try {
      const Items job = JsonReader().read(line, "the job").as_items();
      text = ChatTemplate(job.at(0).as_string(), "<s>", "</s>")
                 .render(job.at(1).as_string(), job.at(2).truthy());
    } catch (...) {
      code = static_cast<int>(current_error().code());
      text = {current_error().what()};
    }
    Budget budget;
    std::cout << code << ' ' << to_json(Value::string(text), {}, budget).text << '\n';
  }
}
