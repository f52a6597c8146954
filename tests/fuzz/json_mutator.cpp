// Most of libFuzzer's own edits break JSON, and never get past its parser. These keep it whole.
#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

namespace {

// Every key and value, as far as quotes and brackets tell.
std::vector<std::string_view> values_in(std::string_view text) {
  std::vector<std::string_view> values;
  std::vector<size_t> open;
  for (size_t at = 0; at < text.size(); ++at) {
    size_t begin = at;
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    } else if (text[at] == '[' || text[at] == '{') {
      open.push_back(at);
      continue;
    } else if ((text[at] == ']' || text[at] == '}') && !open.empty()) {
      begin = open.back();
      open.pop_back();
    } else if (at > 0 && std::string_view(":,[").find(text[at - 1]) != std::string_view::npos) {
      at = std::min(text.find_first_of(",]}", at + 1), text.size()) - 1;
    } else {
      continue;
    }
    values.push_back(text.substr(begin, at + 1 - begin));
  }
  return values;
}

// Another string, made from this one's content.
std::string edited(std::string_view string) {
  std::string content(string.substr(1, string.size() - 2));
  const size_t size = content.size();
  content.resize(size + 32);
  content.resize(LLVMFuzzerMutate(content.data(), size, content.size()));
  std::erase_if(content, [](unsigned char c) { return c < ' ' || c == '"'; });
  return '"' + content + '"';
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  constexpr std::array constants = {"null", "true", "false", "0",          "1",
                                    "2",    "7",    "-1",    "0.5",        "\"\"",
                                    "[]",   "{}",   "NaN",   "4294967296", "9223372036854775807"};
  std::minstd_rand random(seed);
  const auto pick = [&](const auto& list) { return list[random() % list.size()]; };
  const std::vector<std::string_view> values = values_in({data, size});
  if (values.empty() || random() % 5 == 0) return LLVMFuzzerMutate(data, size, room);

  const std::string_view old = pick(values);
  std::string fresh(old);
  switch (random() % 6) {
    case 0: fresh = pick(constants); break;
    case 1: fresh = pick(values); break;
    case 2: fresh.append(",").append(pick(values)); break;
    case 3: fresh.append(",").append(edited("\"\"")).append(":").append(pick(values)); break;
    default: fresh = old.starts_with('"') ? edited(old) : std::to_string(random() % 32);
  }
  std::string text(data, size);
  text.replace(old.data() - data, old.size(), fresh);
  if (text.size() > room) return LLVMFuzzerMutate(data, size, room);
  return text.copy(data, room);
}
