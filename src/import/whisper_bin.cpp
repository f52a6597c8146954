// whisper.cpp's model files. In little-endian 32-bit words: a magic number, eleven settings, the mel filters
// with their two sizes, and the text tokens with their count and lengths. Tensors follow, unpadded, to the
// file's end.
#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "base/printable.h"
#include "formats/mapped_tensors.h"
#include "import/families.h"
#include "import/whisper.h"
#include "import/whisper_layout.h"

namespace quern {
namespace {

constexpr std::string_view magic = "lmgg";
constexpr size_t spectrum_bins_offset = 52;
constexpr uint32_t spectrum_bins = 201;
constexpr uint32_t quantisation_version = 2;  // the thousands of the file's type
constexpr uint32_t largest_size = 1 << 20;

// The file does not list what to suppress. OpenAI's lists hold the tokens that spell these marks of captions,
// with or without a space before. The last is the two bytes that start a note.
// clang-format off
constexpr auto caption_marks = std::to_array<std::string_view>({
    "\"", "#", "(", ")", "*", "+", "/", ":", ";", "<", "=", ">", "@", "[", "\\", "]", "^", "_", "`", "{", "|",
    "}", "~", "「", "」", "『", "』", "<<", ">>", "<<<", ">>>", "--", "---", "-(", "-[", "('", "(\"", "((", "))",
    "(((", ")))", "[[", "]]", "{{", "}}", "♩", "♪", "♫", "♬", "♭", "♮", "♯", "♪♪", "♪♪♪", "\xE2\x99",
});
// clang-format on

void choose_suppressed(const std::vector<std::string>& tokens, WhisperSettings& settings) {
  const std::set<std::string_view> marks(caption_marks.begin(), caption_marks.end());
  for (int32_t id = 0; const std::string_view token : tokens) {
    if (token == " -" || token == " '" || marks.contains(token.substr(token.starts_with(' ') ? 1 : 0))) {
      settings.suppressed.push_back(id);
    }
    if (token == " ") settings.suppressed_first.push_back(id);
    ++id;
  }
  settings.suppressed_first.push_back(static_cast<int32_t>(settings.end));
}

class Parser {
 public:
  Parser(FileParts content, std::string name) : content_(std::move(content)), name_(std::move(name)) {}

  WhisperSettings header() {
    take(magic.size());
    WhisperSettings settings(number("tokens", 51864, largest_size));
    for (WhisperSettings::Stack* stack : {&settings.encoder, &settings.decoder}) {
      stack->positions = number("positions", 1, largest_size);
      settings.width = number("channels", 1, largest_size);
      stack->heads = number("heads", 1, largest_size);
      stack->layers = number("layers", 1, max_imported_blocks);
      stack->hidden = 4 * settings.width;
    }
    settings.bands = number("mel bands", 1, spectrum_bins);
    version_ = word() / 1000;
    number("mel filters", settings.bands, settings.bands);
    take(sizeof(uint32_t) + sizeof(float) * settings.bands * spectrum_bins);
    return settings;
  }

  std::vector<std::string> tokens(const WhisperSettings& settings) {
    subject_ = "its vocabulary";
    const uint32_t count = number("tokens", settings.end, settings.tokens);
    std::vector<std::string> tokens;
    tokens.reserve(count);
    while (tokens.size() < count) tokens.emplace_back(take(number("bytes in a token", 0, 1024)));
    tokens.resize(settings.end);
    return tokens;
  }

  std::vector<StoredTensor> tensors() {
    std::vector<StoredTensor> tensors;
    do {
      tensors.push_back(tensor());
    } while (position_ < content_.size() && tensors.size() <= max_tensors);
    return tensors;
  }

 private:
  StoredTensor tensor() {
    subject_ = "a tensor's header";
    TensorInfo info;
    info.shape.resize(number("axes", 1, 4));
    const uint32_t name_bytes = number("bytes in its name", 1, 1024);
    const uint32_t type = word();
    for (size_t axis = info.shape.size(); axis-- > 0;)
      info.shape[axis] = number("values on an axis", 1, INT32_MAX);
    info.name = take(name_bytes);
    subject_ = printable(info.name);
    // The convolutions' biases are stored as columns.
    if (info.shape.size() == 2 && info.shape[1] == 1) info.shape.pop_back();
    info.format = format_of_gguf_type(type);
    if (info.format == nullptr) {
      fail(Code::unsupported,
           "{}: {} is stored as type {}, which quern cannot decode: use another quantisation", name_,
           subject_, type);
    }
    // Version 2 changed only Q4_0, Q4_1 and Q8_0, and whisper.cpp's published Q5 files are older.
    const bool unchanged = version_ == 1 && (info.format->name == "Q5_0" || info.format->name == "Q5_1");
    if (info.format->quantised() && version_ != quantisation_version && !unchanged) {
      fail(Code::unsupported,
           "{} has version {} of the {} format, and quern reads version {}: "
           "quantise it again, or use the F16 file",
           name_, version_, info.format->name, quantisation_version);
    }
    info.type_name = info.format->name;
    check_shape(info, name_);
    const uint64_t offset = skip(info.bytes());
    return {std::move(info), offset};
  }

  std::string_view take(uint64_t size) { return content_.at(skip(size), size); }

  // Gives the offset of what it passes.
  uint64_t skip(uint64_t size) {
    if (size > content_.size() - position_) {
      fail(Code::bad_file, "{} ends in {}, after {} bytes: it is cut short, download it again", name_,
           subject_, with_commas(content_.size()));
    }
    return std::exchange(position_, position_ + size);
  }

  uint32_t word() { return load_unaligned<uint32_t>(take(sizeof(uint32_t)).data()); }

  uint32_t number(std::string_view what, uint32_t least, uint32_t most) {
    const uint32_t value = word();
    if (value >= least && value <= most) return value;
    fail(Code::bad_file, "{}: {} claims {} {}, outside {} to {}: the file is damaged, download it again",
         name_, subject_, with_commas(value), what, with_commas(least), with_commas(most));
  }

  FileParts content_;
  std::string name_;
  uint64_t position_ = 0;
  std::string subject_ = "its header";
  uint32_t version_ = 0;
};

// The header leaves out the feed-forward layers' size, and converters put a fine-tune's limit on the length
// of its text in the place of the decoder's positions.
void take_sizes_from_tensors(const ImportedModel& model, WhisperSettings& settings) {
  for (const auto& [name, size] : {std::pair("encoder.blocks.0.mlp.0.weight", &settings.encoder.hidden),
                                   {"decoder.blocks.0.mlp.0.weight", &settings.decoder.hidden},
                                   {"decoder.positional_embedding", &settings.decoder.positions}}) {
    if (const TensorInfo* tensor = model.stored(name)) *size = static_cast<uint32_t>(tensor->shape[0]);
  }
}

}  // namespace

bool is_whisper_bin(const Path& path) {
  FileParts file(MappedFile::open(path));
  const std::string_view content = file.at(0, spectrum_bins_offset + sizeof spectrum_bins);
  // Old language models have the same magic number.
  return content.starts_with(magic) &&
         (content.size() < spectrum_bins_offset + sizeof spectrum_bins ||
          load_unaligned<uint32_t>(&content[spectrum_bins_offset]) == spectrum_bins);
}

WhisperBin open_whisper_bin(const Path& path) {
  const auto file = MappedFile::open(path);
  Parser parser(FileParts(file), to_utf8(path));
  WhisperSettings settings = parser.header();
  std::vector<std::string> tokens = parser.tokens(settings);
  auto checkpoint = std::make_shared<MappedTensors>();
  checkpoint->add(file, to_utf8(path), 0, parser.tensors());

  auto model =
      std::make_shared<ImportedModel>(checkpoint, "", "whisper", to_utf8(path.stem()), path.parent_path());
  take_sizes_from_tensors(*model, settings);
  choose_suppressed(tokens, settings);
  describe_whisper(settings, WhisperNames::openai, *model);
  return {std::move(model), std::move(tokens)};
}

}  // namespace quern
