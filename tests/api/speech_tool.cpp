// speech_tool MODEL RATE < raw floats
// Uses the speech API rightly and wrongly, and prints a line for each call: "LABEL|STATUS|TEXT OR ERROR".
#include <quern/speech.h>

#include <cmath>
#include <cstdio>
#include <future>
#include <string>
#include <vector>

namespace {

struct Call {
  const quern_speech_model* model;
  std::vector<float> samples;
  int32_t rate;
  quern_transcribe_options options{.size = sizeof options, .threads = 1, .on_segment = append};

  static int append(void* text, const quern_segment* segment) {
    static_cast<std::string*>(text)->append(segment->text).append(" ");
    return 1;
  }

  std::string operator()() {
    std::string text;
    options.user = &text;
    quern_error* error = nullptr;
    const quern_status status =
        quern_transcribe_samples(model, samples.data(), samples.size(), rate, &options, &error);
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

}  // namespace

int main(int argc, char** argv) {
  quern_speech_model* model = argc == 3 ? load(argv[1]) : nullptr;
  if (model == nullptr) return 1;
  Call plain{model, std::vector<float>(1 << 20), std::stoi(argv[2])};
  plain.samples.resize(std::fread(plain.samples.data(), sizeof(float), plain.samples.size(), stdin));
  const auto show = [&](const char* label, void (*change)(Call&)) {
    Call call = plain;
    change(call);
    std::printf("%s|%s\n", label, call().c_str());
  };
  auto other_thread = std::async(std::launch::async, plain);
  show("plain", [](Call&) {});
  std::printf("other thread|%s\n", other_thread.get().c_str());
  show("cancelled",
       [](Call& call) { call.options.on_segment = [](void*, const quern_segment*) { return 0; }; });
  show("on_segment", [](Call& call) { call.options.on_segment = nullptr; });
  show("model", [](Call& call) { call.model = nullptr; });
  show("flags", [](Call& call) { call.options.flags = 1 << 20; });
  show("beam", [](Call& call) { call.options.beam = -1; });
  show("temperature", [](Call& call) { call.options.temperature = NAN; });
  show("rate", [](Call& call) { call.rate = 0; });
  show("no samples", [](Call& call) { call.samples.clear(); });
  show("inf", [](Call& call) { call.samples.back() = INFINITY; });
  quern_speech_model_free(model);
  return 0;
}
