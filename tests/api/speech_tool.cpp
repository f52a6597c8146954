// speech_tool MODEL RATE RECORDING < raw floats
// Uses the speech API rightly and wrongly, and prints a line for each call: "LABEL|STATUS|TEXT OR ERROR".
#include <quern/speech.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <future>
#include <iterator>
#include <string>
#include <vector>

namespace {

struct Call {
  const quern_speech_model* model;
  std::vector<float> samples;
  std::string recording;
  quern_audio audio{sizeof audio};
  quern_transcribe_options options{.size = sizeof options, .threads = 1, .on_segment = append};

  static int append(void* text, const quern_segment* segment) {
    static_cast<std::string*>(text)->append(segment->text).append(" ");
    return 1;
  }

  static int64_t read_a_little(void* self, void* bytes, size_t capacity) {
    std::string& rest = static_cast<Call*>(self)->recording;
    const size_t count = rest.copy(static_cast<char*>(bytes), std::min<size_t>(capacity, 999));
    rest.erase(0, count);
    return static_cast<int64_t>(count);
  }

  std::string operator()() {
    std::string text;
    options.user = &text;
    quern_error* error = nullptr;
    const quern_status status = quern_transcribe(model, &audio, &options, &error);
    text += quern_error_message(error);
    quern_error_free(error);
    return std::to_string(status) + "|" + text;
  }
};

quern_speech_model* load(const char* name) {
  quern_runtime* runtime = nullptr;
  quern_source* source = nullptr;
  quern_speech_model* model = nullptr;
  quern_runtime_create(nullptr, &runtime, nullptr);
  quern_source_open(name, nullptr, &source, nullptr);
  quern_speech_model_load(runtime, source, nullptr, &model, nullptr);
  quern_runtime_free(runtime);
  quern_source_free(source);
  return model;
}

void show_languages(const quern_speech_model* model) {
  quern_speech_model_info info{sizeof info};
  std::printf("languages|%d|", quern_speech_model_get_info(model, &info, nullptr));
  for (size_t index = 0; index < info.language_count; ++index) std::printf("%s ", info.languages[index]);
  std::puts("");
}

}  // namespace

int main(int argc, char** argv) {
  quern_speech_model* model = argc == 4 ? load(argv[1]) : nullptr;
  if (model == nullptr) return 1;
  show_languages(model);
  std::ifstream file(argv[3], std::ios::binary);
  Call plain{model, std::vector<float>(1 << 20), {std::istreambuf_iterator<char>(file), {}}};
  plain.audio.samples = plain.samples.data();
  plain.audio.sample_count = std::fread(plain.samples.data(), sizeof(float), plain.samples.size(), stdin);
  plain.audio.sample_rate = std::stoi(argv[2]);
  const auto show = [&](const char* label, void (*change)(Call&)) {
    Call call = plain;
    call.audio.samples = call.samples.data();
    change(call);
    std::printf("%s|%s\n", label, call().c_str());
  };
  auto other_thread = std::async(std::launch::async, plain);
  show("plain", [](Call&) {});
  std::printf("other thread|%s\n", other_thread.get().c_str());
  show("bytes", [](Call& call) {
    call.audio = {.size = sizeof call.audio, .bytes = call.recording.data(), .length = call.recording.size()};
  });
  show("read", [](Call& call) {
    call.audio = {.size = sizeof call.audio, .user = &call, .read = Call::read_a_little};
  });
  show("failed read", [](Call& call) {
    call.audio = {.size = sizeof call.audio, .name = "the upload", .read = [](void*, void*, size_t) {
                    return int64_t{-1};
                  }};
  });
  show("dash", [](Call& call) { call.audio = {.size = sizeof call.audio, .path = "-"}; });
  show("cancelled",
       [](Call& call) { call.options.on_segment = [](void*, const quern_segment*) { return 0; }; });
  show("on_segment", [](Call& call) { call.options.on_segment = nullptr; });
  show("model", [](Call& call) { call.model = nullptr; });
  show("flags", [](Call& call) { call.options.flags = 1 << 20; });
  show("beam", [](Call& call) { call.options.beam = -1; });
  show("temperature", [](Call& call) { call.options.temperature = NAN; });
  show("rate", [](Call& call) { call.audio.sample_rate += int64_t{1} << 32; });
  show("no samples", [](Call& call) { call.audio.sample_count = 0; });
  show("just one", [](Call& call) { call.audio.path = "talk.wav"; });
  show("inf", [](Call& call) { call.samples[0] = INFINITY; });
  show("divide them by 32768", [](Call& call) {
    for (float& sample : call.samples) sample *= 32768;
  });
  quern_speech_model_free(model);
  return 0;
}
