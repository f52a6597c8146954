#include <quern/vision.h>

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "base/json_string.h"
#include "cli/class_report.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/npy.h"
#include "cli/terminal.h"

namespace quern::cli {
namespace {

using Classifier = std::unique_ptr<quern_classifier, Release<quern_classifier_free>>;
using ClassifierContext = std::unique_ptr<quern_classifier_context, Release<quern_classifier_context_free>>;

constexpr size_t batch_images = 4;

// Mistakes that should show before a download.
void check_files(const Arguments& arguments) {
  const std::vector<std::string>& files = arguments.media;
  if (files.empty()) throw UsageError("name an image file after the model, or - for standard input");
  if (std::ranges::count(files, "-") + (arguments.classify.labels == "-" ? 1 : 0) > 1) {
    throw UsageError("standard input, -, can be read only once");
  }
  if (files.size() == 1 && files[0] != "-" && !is_on_disk(files[0])) InputFile{files[0]};  // says why
  for (const std::string& file : files) {
    std::error_code ignored;
    const auto& output = arguments.classify.logits;
    if (output && equivalent(path_from_utf8(*output), path_from_utf8(file), ignored)) {
      throw UsageError(fmt::format("--logits would overwrite the image {}: name another file", file));
    }
  }
}

std::vector<std::string> read_labels(const std::string& path, Console& console) {
  const std::string text = read_text_file(path, console);
  std::vector<std::string> labels;
  for (std::string_view rest = text; rest.find_first_not_of("\r\n") != std::string_view::npos;) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    labels.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
  }
  return labels;
}

Classifier load_classifier(const Arguments& arguments, const quern_classifier_context_options& context,
                           Console& console) {
  const CheckedModel checked = check_model(arguments, console);
  const bool from_hub = !is_local_model(arguments.model);
  const quern_classifier_options options{
      .size = sizeof options,
      .reporter = console.reporter(),
      .flags = from_hub && !arguments.classify.labels ? uint32_t{QUERN_CLASSIFIER_FETCH_LABELS} : 0,
      .threads = arguments.threads,
      .device = arguments.device.c_str(),
      .gpu_layers = arguments.gpu_layers,
      .gpu_memory = arguments.gpu_memory,
      .context = &context};
  return make<Classifier>(quern_classifier_load, checked.runtime.get(), checked.source.get(), &options);
}

// Reads the file itself, since it may be a pipe.
void prepare(const Classifier& classifier, const std::string& path, std::span<float> input) {
  InputFile file(path);
  const std::string bytes = read_all(file, "give a smaller image");
  const quern_image image{
      .size = sizeof image, .name = file.name().c_str(), .bytes = bytes.data(), .length = bytes.size()};
  call(quern_classifier_prepare, classifier.get(), &image, input.data(), input.size());
}

// One bad file among several does not stop the others.
class Classification {
 public:
  Classification(const Arguments& arguments, Console& console) : arguments_(arguments), console_(console) {
    if (arguments.classify.logits) logits_file_.emplace(path_from_utf8(*arguments.classify.logits));
    if (arguments.classify.labels) labels_ = read_labels(*arguments.classify.labels, console);
    const quern_classifier_context_options options{
        .size = sizeof options,
        .threads = arguments.threads,
        .batch_images = static_cast<int64_t>(std::min(arguments.media.size(), batch_images))};
    classifier_ = load_classifier(arguments, options, console);
    context_ = make<ClassifierContext>(quern_classifier_context_create, classifier_.get(), &options);
    call(quern_classifier_get_info, classifier_.get(), &info_);
    note_device(info_.device, info_.device_description, info_.device_variant, console);
    choose_labels();
  }

  void run() {
    const std::span files = arguments_.media;
    if (logits_file_) write_npy_header(*logits_file_, files.size(), info_.classes);
    for (size_t done = 0; done < files.size(); done += batch_images) {
      console_.progress("classifying", done, files.size());
      classify(files.subspan(done, std::min(batch_images, files.size() - done)));
    }
    console_.progress("classifying", files.size(), files.size());
    if (arguments_.json) console_.print("[\n{}\n]\n", json_);
    if (failures_ > 0) {
      fail(Code::bad_file, "{} of {} files could not be classified{}: see above", failures_, files.size(),
           logits_file_ ? ", so no logits were written" : "");
    }
    if (logits_file_) logits_file_->commit();
  }

 private:
  void choose_labels() {
    if (const auto& path = arguments_.classify.labels) {
      if (std::ssize(labels_) == info_.classes) return;
      fail(Code::invalid_argument, "{} has {} labels but the model has {} classes: give one line for each",
           *path, labels_.size(), info_.classes);
    }
    if (info_.labels != nullptr) return labels_.assign(info_.labels, info_.labels + info_.classes);
    console_.note("note: the classes have no names; --labels FILE gives them, one on each line");
  }

  void classify(std::span<const std::string> files) {
    const size_t input_floats = info_.height * info_.width * 3;
    std::vector<float> inputs(files.size() * input_floats);
    std::vector<std::string> problems(files.size());
    for (size_t index = 0; index < files.size(); ++index) {
      try {
        prepare(classifier_, files[index], std::span(inputs).subspan(index * input_floats, input_floats));
      } catch (const Error& error) {
        if (arguments_.media.size() == 1 || error.code() == Code::cancelled) throw;
        problems[index] = error.what();
      }
    }
    std::vector<float> logits(files.size() * info_.classes);
    call(quern_classify, context_.get(), inputs.data(), files.size(), logits.data(), logits.size());
    if (logits_file_) write_npy_rows(*logits_file_, logits);
    for (size_t index = 0; index < files.size(); ++index) {
      if (problems[index].empty()) {
        report(files[index], std::span(logits).subspan(index * info_.classes, info_.classes));
      } else {
        report_problem(files[index], problems[index]);
      }
    }
  }

  void report(const std::string& file, std::span<const float> logits) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      fail(Code::bad_file,
           "the logits of {} are not finite: the model's weights are damaged, download them again",
           shown(file));
    }
    const std::vector<RankedClass> classes = top_classes(logits, labels_, arguments_.classify.top);
    if (arguments_.json) return add_json(classes_as_json(file, classes));
    if (arguments_.media.size() > 1) console_.print("{}:\n", shown(file));
    console_.output(classes_as_text(classes));
  }

  void report_problem(const std::string& file, const std::string& problem) {
    ++failures_;
    console_.note("error: {}", shown(problem));
    add_json(fmt::format(R"({{"file": {}, "error": {}}})", json_string(file), json_string(problem)));
  }

  void add_json(const std::string& object) { json_ += (json_.empty() ? "  " : ",\n  ") + object; }

  const Arguments& arguments_;
  Console& console_;
  std::optional<AtomicFile> logits_file_;
  std::vector<std::string> labels_;
  Classifier classifier_;
  ClassifierContext context_;
  quern_classifier_info info_{sizeof info_};
  std::string json_;
  size_t failures_ = 0;
};

}  // namespace

void classify_command(const Arguments& arguments, Console& console) {
  check_files(arguments);
  Classification(arguments, console).run();
}

}  // namespace quern::cli
