#include "formats/file_kind.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"

namespace quern {
namespace {

using namespace std::string_view_literals;

bool starts_with_any(std::string_view content, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return content.starts_with(prefix); });
}

std::string_view from_first_word(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// What `start` is the start of, and the way out. Empty if that is unknown or expected.
std::string_view describe(std::string_view start, FileKind expected) {
  if (start.empty()) return "empty: download it again";
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return "filled with zeros at its start, as by an unfinished download: download it again";
  }
  if (start.starts_with("GGUF")) {
    return expected == FileKind::gguf ? "" : "a GGUF file under another name: give it the ending .gguf";
  }
  // A header's length can begin with any byte, so this comes before the short signatures.
  if (start.size() > 8 && start.substr(4).starts_with("\0\0\0\0{"sv)) {
    return expected == FileKind::safetensors ? ""
                                             : "a safetensors file: name it model.safetensors and use the "
                                               "folder that holds it and config.json";
  }
  if (starts_with_any(start, {"lmgg", "fmgg", "tjgg", "algg"})) {
    return "in the GGML format that came before GGUF: download or convert a GGUF version of the model";
  }
  if (start.starts_with("PK\3\4")) {
    return "a zip archive, such as a PyTorch checkpoint: unpack it, or use a GGUF or safetensors version";
  }
  if (start.starts_with("\x1F\x8B\x08")) return "a gzip archive: unpack it";
  if (starts_with_any(start, {"\x80\2", "\x80\3", "\x80\4", "\x80\5"})) {
    return "a Python pickle, such as a PyTorch checkpoint: use a GGUF or safetensors version of the model";
  }
  if (expected == FileKind::json && starts_with_any(start, {"\xFF\xFE", "\xFE\xFF"})) {
    return "saved as UTF-16: save it as UTF-8";
  }
  const std::string_view text = from_first_word(start);
  if (text.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer, not the file itself: run `git lfs pull`, or download the file";
  }
  if (starts_with_any(text, {"<!", "<html", "<HTML", "<head", "<?xml"})) {
    return "an HTML or XML page, probably a server's error message: check the address and your access, and "
           "download it again";
  }
  if (expected != FileKind::json && text.starts_with('{') &&
      from_first_word(text.substr(1)).starts_with('"')) {
    return "JSON text, such as a config or a server's error message: name the model's own file, or download "
           "it again";
  }
  return "";
}

}  // namespace

void refuse_other_kind(std::string_view content, const std::string& name, FileKind expected) {
  const std::string_view description = describe(content.substr(0, telling_bytes), expected);
  if (!description.empty()) fail(Code::bad_file, "{} is {}", name, description);
}

}  // namespace quern
