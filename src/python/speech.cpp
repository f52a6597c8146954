#include <nanobind/ndarray.h>

#include "python/closable.h"
#include "python/loading.h"

namespace quern::python {
namespace {

using Samples = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

std::shared_ptr<client::SpeechModel> load_speech(nb::handle request, nb::handle listener) {
  Call call(listener);
  Loading loading(request, call);
  loading.model.context = nullptr;
  auto model = std::make_shared<client::SpeechModel>();
  call.run([&] {
    loading.open();
    *model = client::make<client::SpeechModel>(quern_speech_model_load, loading.runtime.get(),
                                               loading.source.get(), &loading.model);
  });
  return model;
}

// An `Order` in _speech.py, which also takes the segments.
struct Transcription {
  nb::handle order;
  Call call;

  static int on_segment(void* user, const quern_segment* segment) {
    Transcription& self = *static_cast<Transcription*>(user);
    return self.call.in_python([&] {
      self.order.attr("add")(segment->start, segment->end, as_str(segment->text), as_str(segment->language));
    });
  }
};

class Speech : public Closable<client::SpeechModel> {
 public:
  Speech(nb::handle request, nb::handle listener)
      : Closable(load_speech(request, listener)), threads_(nb::cast<int32_t>(request.attr("threads"))) {}

  nb::dict facts() const {
    const auto model = share();
    const quern_speech_model_info info = client::info_of(*model);
    nb::dict facts = common_facts(info);
    nb::list languages;
    for (const char* code : std::span(info.languages, info.language_count)) languages.append(as_str(code));
    facts["languages"] = languages;
    facts["sample_rate"] = info.sample_rate;
    return facts;
  }

  void transcribe_file(const nb::bytes& path, nb::handle order, nb::handle listener) const {
    transcribe({.size = sizeof(quern_audio), .path = as_c_string(path, "the recording's path")}, order,
               listener);
  }

  void transcribe_bytes(const nb::bytes& recording, nb::handle order, nb::handle listener) const {
    transcribe({.size = sizeof(quern_audio), .bytes = recording.data(), .length = recording.size()}, order,
               listener);
  }

  void transcribe_samples(const Samples& samples, int64_t rate, nb::handle order, nb::handle listener) const {
    transcribe({.size = sizeof(quern_audio),
                .samples = samples.data(),
                .sample_count = samples.size(),
                .sample_rate = rate},
               order, listener);
  }

 private:
  void transcribe(const quern_audio& audio, nb::handle order, nb::handle listener) const {
    const auto model = share();
    const std::string language = as_c_string(nb::cast<nb::str>(order.attr("language")), "language");
    const std::string prompt = as_c_string(nb::cast<nb::str>(order.attr("prompt")), "prompt");
    Transcription transcription{order, Call(listener)};
    const quern_transcribe_options options{
        .size = sizeof options,
        .reporter = transcription.call.reporter(),
        .flags = nb::cast<bool>(order.attr("translate")) ? uint32_t{QUERN_SPEECH_TRANSLATE} : 0,
        .threads = threads_,
        .language = language.c_str(),
        .prompt = prompt.c_str(),
        .beam = nb::cast<int32_t>(order.attr("beam")),
        .user = &transcription,
        .on_segment = Transcription::on_segment};
    transcription.call.run([&] { client::call(quern_transcribe, model->get(), &audio, &options); });
  }

  int32_t threads_;
};

}  // namespace

void bind_speech(nb::module_& module) {
  nb::class_<Speech>(module, "Speech")
      .def(nb::init<nb::handle, nb::handle>())
      .def("facts", &Speech::facts)
      .def("transcribe_file", &Speech::transcribe_file)
      .def("transcribe_bytes", &Speech::transcribe_bytes)
      .def("transcribe_samples", &Speech::transcribe_samples)
      .def("check", &Speech::check)
      .def("close", &Speech::close);
}

}  // namespace quern::python
