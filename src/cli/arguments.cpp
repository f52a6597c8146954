// The only file that includes CLI11, which is slow to compile.
#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <limits>

#include "base/ascii.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "cli/commands.h"
#include "cli/outline.h"

namespace quern::cli {
namespace {

using CLI::App;
using CLI::Option;

constexpr int32_t most_tokens = 1 << 30;

template <std::integral T>
std::from_chars_result read_number(std::string_view text, T& value) {
  return std::from_chars(text.data(), text.data() + text.size(), value);
}

template <std::floating_point T>
std::from_chars_result read_number(std::string_view text, T& value) {
  double wide = 0;
  const std::from_chars_result result = quern::parse_number(text, wide);
  value = static_cast<T>(wide);
  return result;
}

template <class T>
T parse_number(std::string_view text, const std::string& option, T least, T most) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  T value{};
  const auto [end, error] = read_number(text, value);
  if (error != std::errc() || end != text.data() + text.size() || !(value >= least && value <= most)) {
    throw UsageError(fmt::format("{} takes a {}number from {} to {}, not \"{}\"", option,
                                 std::is_integral_v<T> ? "whole " : "", least, most, text));
  }
  return value;
}

// Bytes, or with K, M, G or T, powers of 1,024.
int64_t parse_size(std::string_view text, std::string_view option) {
  constexpr std::string_view prefixes = "kmgt";
  double bytes = 0;
  const auto [end, error] = read_number(text, bytes);
  std::string unit = ascii_lower(text.substr(end - text.data()));
  if (const size_t power = unit.empty() ? std::string::npos : prefixes.find(unit[0]);
      power != std::string::npos) {
    bytes *= static_cast<double>(int64_t{1024} << (10 * power));
    unit.erase(0, unit.ends_with("ib") ? 2 : 1);
  }
  if (error != std::errc() || !(unit.empty() || unit == "b") || !(bytes >= 1 && bytes <= 0x1p60))
    throw UsageError(fmt::format("{} takes a size such as 6G or 512M, not \"{}\"", option, text));
  return static_cast<int64_t>(bytes);
}

std::string first_name(const std::string& names) { return names.substr(0, names.find(',')); }

// Of an option that is given twice, the last counts, so that a script can override its own defaults.
template <class Target>
Option* add_text(App& app, const std::string& names, Target& target, const char* kind, const char* help) {
  const auto store = [&target](const CLI::results_t& values) {
    target = values.back();
    return true;
  };
  return app.add_option(names, store, help)->type_name(kind)->take_last();
}

template <class T>
Option* add_number(App& app, const std::string& names, T& target, std::type_identity_t<T> least,
                   std::type_identity_t<T> most, const char* help) {
  const auto store = [=, &target](const CLI::results_t& values) {
    target = parse_number(values.back(), first_name(names), least, most);
    return true;
  };
  return app.add_option(names, store, help)->type_name(std::is_integral_v<T> ? "N" : "X")->take_last();
}

void add_size(App& app, const std::string& name, int64_t& target, const char* help) {
  const auto store = [=, &target](const CLI::results_t& values) {
    target = parse_size(values.back(), name);
    return true;
  };
  app.add_option(name, store, help)->type_name("SIZE")->take_last();
}

Option* add_list(App& app, const std::string& names, std::vector<int32_t>& target, int32_t most,
                 const char* help) {
  const auto store = [=, &target](const CLI::results_t& values) {
    target.clear();
    for (const std::string& value : values) {
      for (const std::string& item : CLI::detail::split(value, ',')) {
        target.push_back(parse_number(item, first_name(names), 0, most));
      }
    }
    return true;
  };
  return app.add_option(names, store, help)->type_name("N,...")->take_all();
}

// Leaves out CLI11's "Excludes:" lists, which break the columns.
class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(32); }

  std::string make_option_opts(const Option* option) const override {
    return fmt::format(" {}{}", option->get_type_name(), option->get_required() ? " (required)" : "");
  }
};

// With `files`, positional arguments are gathered in `to.media`, and the first is the model unless -m names
// one.
void add_model(App& app, Arguments& to, const char* files = nullptr, const char* files_help = nullptr) {
  constexpr const char* help = "A GGUF file, a Hugging Face folder, or a hub name: owner/name[:QUANT]";
  const auto gather = [&to](const CLI::results_t& values) {
    to.media.insert(to.media.end(), values.begin(), values.end());
    return true;
  };
  Option* name = files != nullptr ? app.add_option("MODEL", gather, help)->type_name("")
                                  : add_text(app, "MODEL", to.model, "", help);
  if (files != nullptr)
    app.add_option(files, gather, files_help)->type_name("")->expected(1, -1)->allow_extra_args()->take_all();
  Option* path = add_text(app, "-m,--model", to.model, "MODEL", "The same, as an option");
  Option* hub = add_text(app, "--hf-repo", to.model, "MODEL", "The same; also spelled -hf")->excludes(path);
  if (files == nullptr) name->excludes(path, hub);
}

void add_threads(App& app, Arguments& to) {
  add_number(app, "-t,--threads", to.threads, -1, most_threads, "Threads [the cores that may be used]");
}

void add_disable(App& app, Arguments& to) {
  add_text(app, "--disable", to.disable, "NAME,...",
           "Switch off kernels or fusions that `quern check --list` names");
}

void add_device(App& app, Arguments& to) {
  add_text(app, "--device", to.device, "NAME,...",
           "Of those that `quern devices` lists; also spelled -dev [the best]");
  const auto store_layers = [&to](const CLI::results_t& values) {
    const int32_t layers = parse_number(values.back(), "--gpu-layers", -most_tokens, most_tokens);
    to.gpu_layers =
        layers > 0 ? layers : static_cast<int32_t>(layers == 0 ? QUERN_NO_LAYERS : QUERN_ALL_LAYERS);
    return true;
  };
  app.add_option("--gpu-layers,--n-gpu-layers", store_layers,
                 "The last N go to GPUs; -1 for all; also spelled -ngl [as many as fit]")
      ->type_name("N")
      ->take_last();
  add_size(app, "--gpu-memory", to.gpu_memory, "The most to use on each GPU, such as 6G [what is free]");
  add_disable(app, to);
}

void add_profile(App& app, Arguments& to) {
  app.add_flag_callback(
      "--profile", [&to] { to.trace = to.trace.value_or("quern-trace.json"); },
      "Print the time of each kernel, and write a trace for Perfetto");
  add_text(app, "--trace", to.trace, "FILE", "Where the trace goes; implies --profile [quern-trace.json]");
}

// `option` NAME, and `option`-scaled NAME:X. Each may be given several times.
void add_adapter_options(App& app, Arguments& to, const std::string& option, const char* help) {
  const auto store = [&to, option](const CLI::results_t& values, bool is_scaled) {
    for (const std::string& value : values) {
      const size_t colon = is_scaled ? value.rfind(':') : std::string::npos;
      if (is_scaled && colon == std::string::npos)
        throw UsageError(fmt::format("{}-scaled needs NAME:X, such as {}:0.5", option, value));
      to.adapters.push_back(
          {value.substr(0, colon),
           is_scaled ? parse_number(value.substr(colon + 1), option + "-scaled", -1e6F, 1e6F) : 1});
    }
    return true;
  };
  app.add_option(
         option, [=](const CLI::results_t& values) { return store(values, false); }, help)
      ->type_name("NAME")
      ->take_all();
  app.add_option(
         option + "-scaled", [=](const CLI::results_t& values) { return store(values, true); },
         "The same, times X")
      ->type_name("NAME:X")
      ->take_all();
}

void add_engine(App& app, Arguments& to, const char* context_help) {
  add_device(app, to);
  add_number(app, "-c,--ctx-size", to.context_tokens, 0, most_tokens, context_help);
  add_number(app, "-b,--batch-size", to.batch_tokens, 1, most_tokens, "The most tokens in one step [512]");
  add_number(app, "--ubatch-size", to.micro_batch_tokens, 1, most_tokens,
             "The same, also spelled -ub; the smaller counts");
  add_text(app, "--cache-type,--cache-type-k,--cache-type-v", to.cache_type, "TYPE",
           "Of keys and values alike: f16 or q8_0; also spelled -ctk and -ctv [f16]");
  app.add_flag("--cpu-experts,--cpu-moe", to.cpu_experts,
               "Keep a mixture's experts off the GPUs; also spelled -cmoe");
  add_adapter_options(app, to, "--lora", "Apply a LoRA adapter: a GGUF file, PEFT's folder or a hub name");
  add_adapter_options(app, to, "--control-vector", "Add a control vector, from a GGUF file");
  add_list(app, "--control-vector-layer-range", to.steered_layers, most_tokens,
           "The first and last layer [all]")
      ->type_name("N")
      ->expected(2)
      ->take_last();
}

void add_input(App& app, Arguments& to) {
  Option* prompt = add_text(app, "-p,--prompt", to.prompt, "TEXT", "The text");
  add_text(app, "-f,--file", to.file, "FILE", "The text, from a file; - is standard input")->excludes(prompt);
}

void add_sampler(App& app, client::Sampling& to) {
  for (Option* option : {
           add_number(app, "--temp,--temperature", to.temperature, 0, 1e6,
                      "0 always picks the likeliest [0.8]"),
           add_number(app, "--top-k", to.top_k, 0, most_tokens, "Keep the N likeliest; 0 keeps all [40]"),
           add_number(app, "--top-p", to.top_p, 0, 1, "Keep the likeliest up to this total share [0.95]"),
           add_number(app, "--min-p", to.min_p, 0, 1, "Drop those below this share of the likeliest [0.05]"),
           add_number(app, "--repeat-penalty", to.repeat_penalty, 1e-6, 1e6, "Scale recent tokens down [1]"),
           add_number(app, "--frequency-penalty", to.frequency_penalty, -1e6, 1e6, "For each recent use [0]"),
           add_number(app, "--presence-penalty", to.presence_penalty, -1e6, 1e6, "For any recent use [0]"),
           add_number(app, "--repeat-last-n", to.penalty_window, -1, most_tokens,
                      "The tokens that count as recent; -1 for all [64]"),
           add_number(app, "-s,--seed", to.seed, -1, std::numeric_limits<int64_t>::max(), "[-1: random]"),
       }) {
    option->group("Sampling");
  }
}

void declare_run(App& app, Arguments& to) {
  add_model(app, to);
  add_input(app, to);
  add_number(app, "-n,--n-predict", to.max_tokens, -2, most_tokens,
             "The most tokens in a reply [-1: no limit]");
  Option* raw =
      app.add_flag("--raw", to.raw, "Continue the text, with no chat template; also spelled -no-cnv");
  add_text(app, "--system,--system-prompt", to.system, "TEXT", "The chat's system message; also spelled -sys")
      ->excludes(raw);
  add_text(app, "--chat-template-file", to.chat_template_file, "FILE",
           "A Jinja template, in place of the model's")
      ->excludes(raw);
  const auto store_stops = [&to](const CLI::results_t& values) {
    if (std::ranges::count(values, "") > 0) throw UsageError("--stop takes a string that is not empty");
    to.stop_strings = values;
    return true;
  };
  app.add_option("-r,--stop", store_stops, "End the reply before this; may be repeated")
      ->type_name("TEXT")
      ->take_all();
  add_engine(app, to, "The context's size in tokens [as trained, up to 8192]");
  add_threads(app, to);
  add_profile(app, to);
  add_sampler(app, to.sampler);
  app.footer(
      "Without -p or -f, the text is what is piped in; in a terminal, a chat starts.\n"
      "A file's or pipe's last line break is dropped.");
}

void declare_serve(App& app, Arguments& to) {
  ServeArguments& serve = to.serve;
  add_model(app, to);
  add_text(app, "--host", serve.host, "ADDRESS", "Where to listen [127.0.0.1]");
  add_number(app, "--port", serve.port, 0, 65535, "0 picks a free one [8080]");
  add_number(app, "--parallel", serve.parallel, 1, 4096, "Slots, or replies at once; also spelled -np [8]");
  add_number(app, "--queue", serve.queue, 0, 65536, "The most that may wait for each model [128]");
  add_text(app, "--api-key", serve.api_key, "KEY", "What clients must send [QUERN_API_KEY, or none]");
  add_text(app, "--cors", serve.origins, "ORIGIN,...", "Sites whose pages may call the API; * for all");
  add_text(app, "--allow-host", serve.hosts, "NAME,...", "Names that lead to loopback, such as a proxy's");
  add_text(app, "-a,--alias", serve.alias, "NAME", "What the API calls MODEL [its own name]");
  app.add_flag("--strict-model-name", serve.checks_names, "Refuse a request that names another model");
  app.add_flag("--embeddings,--embedding", serve.embeds, "MODEL embeds, though it is a language model");
  add_text(app, "--embedding-model", serve.embedding_model, "MODEL", "One to serve beside MODEL");
  add_text(app, "--speech-model", serve.speech_model, "MODEL", "Likewise");
  add_number(app, "--audio-limit", serve.audio_seconds, 1, most_tokens, "A recording's seconds [3600]");
  add_number(app, "-n,--n-predict", to.max_tokens, -2, most_tokens, "max_tokens, if a request has none");
  add_text(app, "--chat-template-file", to.chat_template_file, "FILE", "In place of the model's template");
  add_engine(app, to, "Each slot's context in tokens [as trained, up to 8192]");
  add_threads(app, to);
  add_sampler(app, to.sampler);
}

void declare_embed(App& app, Arguments& to) {
  add_model(app, to);
  add_input(app, to);
  app.add_flag("--lines", to.embed.lines, "Each line is a text, and gets a line of output");
  app.add_flag("--truncate", to.embed.truncate, "Cut a text that is too long, in place of failing");
  add_text(app, "--pooling", to.embed.pooling, "KIND", "mean, cls or last [as the model's files say]");
  app.add_flag_callback(
      "--normalize", [&to] { to.embed.normalise = QUERN_ON; },
      "Scale each vector to a length of 1 [likewise]");
  app.add_flag_callback("--no-normalize", [&to] { to.embed.normalise = QUERN_OFF; }, "Leave its length");
  add_engine(app, to, "The most tokens in a text [as trained, up to 8192]");
  add_threads(app, to);
  add_profile(app, to);
}

void declare_tokenize(App& app, Arguments& to) {
  add_model(app, to);
  add_input(app, to);
  app.add_flag("--add-special", to.add_special, "Add the start and end tokens that the model asks for");
  app.add_flag("--literal", to.literal, "Text that spells a control token stays text");
}

void declare_logits(App& app, Arguments& to) {
  add_model(app, to);
  add_input(app, to);
  add_list(app, "--tokens", to.tokens, std::numeric_limits<int32_t>::max(), "Token ids, in place of text")
      ->excludes("--prompt", "--file");
  add_text(app, "-o,--output", to.output, "F.npy", "Gets float32 [tokens, vocabulary]")->required();
  add_engine(app, to, "The context's size in tokens [as many as are given]");
  add_threads(app, to);
}

void declare_perplexity(App& app, Arguments& to) {
  add_model(app, to);
  add_input(app, to);
  add_number(app, "--chunks", to.chunks, -1, most_tokens, "The most chunks to score [-1: all]");
  app.add_flag("--json", to.json, "Print JSON");
  add_engine(app, to, "Tokens in a chunk, of which the second half is scored [512]");
  add_threads(app, to);
}

void declare_bench(App& app, Arguments& to) {
  BenchArguments& bench = to.bench;
  add_model(app, to);
  add_list(app, "-p,--n-prompt", bench.prompts, most_tokens, "Prompt lengths; 0 for no such test [512]");
  add_list(app, "-n,--n-gen", bench.generations, most_tokens, "Tokens to generate; 0 for no such test [128]");
  add_list(app, "-d,--n-depth", bench.depths, most_tokens, "Tokens in the cache beforehand [0]");
  add_list(app, "-t,--threads", bench.threads, most_threads, "Thread counts [the cores that may be used]");
  add_number(app, "-r,--repetitions", bench.repetitions, 1, 1000000, "Timed runs of each test [5]");
  add_number(app, "--parallel", bench.parallel, 1, 4096,
             "Sequences to generate at once; speed is their sum [1]");
  add_text(app, "-o,--output", bench.format, "FORMAT", "md, json or csv [md]");
  app.add_flag("--no-warmup", bench.no_warmup, "Skip the untimed run before each test");
  add_engine(app, to, "The context's size in tokens [as many as the tests need]");
  add_profile(app, to);
}

void declare_transcribe(App& app, Arguments& to) {
  TranscribeArguments& speech = to.transcribe;
  add_model(app, to, "AUDIO", "WAV, FLAC, MP3, Ogg and more; - is standard input");
  add_text(app, "-f,--file", to.file, "AUDIO", "The same, as an option");
  add_text(app, "--format", speech.format, "FORMAT", "txt, srt, vtt or json [as -o's name ends, or txt]");
  add_text(app, "-o,--output", to.output, "FILE", "Write the transcript here, whole or not at all");
  add_text(app, "-l,--language", speech.language, "L", "Such as en or German [detected]");
  app.add_flag("--translate", speech.translate, "Write English, whatever is spoken");
  add_text(app, "-p,--prompt", to.prompt, "TEXT", "Text to continue from, which guides spelling and style");
  app.add_flag("--previous-text", speech.previous_text, "Show the model what it wrote for the window before");
  app.add_flag("--no-timestamps", speech.no_timestamps, "One segment for each window");
  add_number(app, "--beam,--beam-size", speech.beam, 1, 16, "Beam search of this width [1: greedy]");
  add_number(app, "--batch", speech.batch_windows, 1, 64,
             "Windows to decode together: faster on long audio [1]");
  add_number(app, "--temp,--temperature", speech.temperature, 0, 1, "Of the first attempt [0]");
  app.add_flag("--no-fallback", speech.no_fallback, "Never retry a window at a higher temperature");
  add_number(app, "-s,--seed", speech.seed, 0, std::numeric_limits<int64_t>::max(), "[0]");
  add_device(app, to);
  add_threads(app, to);
  add_profile(app, to);
}

void declare_classify(App& app, Arguments& to) {
  add_model(app, to, "FILE", "PNG, JPEG, BMP and more; - is standard input");
  add_number(app, "--top,--top-k", to.classify.top, 1, most_tokens, "Labels to print [5]");
  add_text(app, "--labels", to.classify.labels, "FILE", "A label on each line, in place of the model's");
  add_text(app, "--logits", to.classify.logits, "F.npy", "Gets float32 [files, classes]");
  app.add_flag("--json", to.json, "Print JSON");
  add_device(app, to);
  add_threads(app, to);
  add_profile(app, to);
}

void declare_plan(App& app, Arguments& to) {
  add_model(app, to);
  add_engine(app, to, "The context's size in tokens [as trained, up to 8192]");
  add_number(app, "--parallel", to.bench.parallel, 1, 4096, "Sequences in the context [1]");
  add_threads(app, to);
  app.add_flag("--json", to.json, "Print JSON");
}

void declare_check(App& app, Arguments& to) {
  CheckArguments& check = to.check;
  add_text(app, "--device", to.device, "NAME,...",
           "Those to check; also spelled -dev [all but the reference]");
  Option* op = add_text(app, "--op", check.op, "NAME", "Only the cases of this op");
  Option* formats =
      add_text(app, "--formats", check.formats, "NAME,...", "Leave out the cases for other weight formats");
  Option* file = add_text(app, "--case", check.case_file, "FILE", "Replay a case that `quern verify` wrote")
                     ->excludes(op, formats);
  Option* perf = app.add_flag("--perf", check.perf, "Time each kernel instead")->excludes(file);
  Option* list = app.add_flag("--list", check.list, "List the kernels, fusions and layouts instead")
                     ->excludes(file, perf);
  app.add_flag("--support", check.support, "Print the results as a Markdown table of ops and devices")
      ->excludes(file, perf, list);
  add_number(app, "-s,--seed", check.seed, 0, std::numeric_limits<uint32_t>::max(),
             "Other data and random graphs [0]");
  add_disable(app, to);
  add_threads(app, to);
  app.add_flag("--json", to.json, "Print JSON")->excludes("--support");
}

void declare_verify(App& app, Arguments& to) {
  add_model(app, to);
  add_engine(app, to, "The long prompt's length, with the token after it [1101]");
  add_text(app, "--against", to.check.against, "NAME",
           "The trusted device [the CPU; for the CPU, the reference]");
  add_text(app, "-o,--output", to.output, "FILE", "Where a failure's case goes [quern-case.gguf]");
  add_threads(app, to);
  app.add_flag("--json", to.json, "Print JSON");
}

void declare_inspect(App& app, Arguments& to) {
  add_model(app, to);
  app.add_flag("--json", to.json, "Print JSON, with every value in full");
}

void declare_devices(App& app, Arguments& to) { app.add_flag("--json", to.json, "Print JSON"); }

void declare_convert(App& app, Arguments& to) {
  add_model(app, to);
  add_text(app, "-o,--output", to.output, "F.gguf", "The file to write")->required();
  add_text(app, "--type", to.type, "TYPE", "Such as f16, q8_0, q4_0 or q4_k_m [each tensor's own]");
  add_adapter_options(app, to, "--lora", "Merge a LoRA adapter: a GGUF file, PEFT's folder or a hub name");
  add_threads(app, to);
}

void declare_worker(App& app, Arguments& to) {
  WorkerArguments& worker = to.worker;
  add_text(app, "--host", worker.host, "ADDRESS", "Where to listen [127.0.0.1]");
  add_number(app, "--port", worker.port, 0, 65535, "0 takes a free one [7700]");
  add_text(app, "--device", to.device, "NAME,...", "Those to offer [the best, and further GPUs of its kind]");
  add_threads(app, to);
  add_text(app, "--token", worker.token, "TEXT", "What clients must give [QUERN_REMOTE_TOKEN]");
  add_text(app, "--tls-cert", worker.certificate, "FILE", "A certificate, as PEM");
  add_text(app, "--tls-key", worker.private_key, "FILE", "Its private key");
  app.add_flag("--insecure", worker.insecure, "Beyond loopback too, do without a token or TLS");
  add_size(app, "--client-memory", worker.client_memory, "The most for one client, such as 6G [all]");
  add_size(app, "--cache-size", worker.cache_bytes, "Of weights kept on disk between loads [32G]");
  app.add_flag("--no-cache", worker.no_cache, "Keep none");
}

void declare_completions(App& app, Arguments& to) {
  add_text(app, "SHELL", to.shell, "", "bash, zsh or fish")->required();
}

struct Command {
  const char* name;
  const char* summary;
  void (*declare)(App&, Arguments&);
  void (*run)(const Arguments&, Console&);
};

constexpr Command commands[] = {
    {"run", "Answer a prompt, or chat", declare_run, run_command},
    {"serve", "Answer OpenAI's HTTP API, for many users", declare_serve, serve_command},
    {"transcribe", "Turn speech into text or subtitles", declare_transcribe, transcribe_command},
    {"classify", "Name what an image shows", declare_classify, classify_command},
    {"embed", "Turn texts into vectors, as JSON", declare_embed, embed_command},
    {"tokenize", "Print a text's token ids", declare_tokenize, tokenize_command},
    {"logits", "Save every token's logits for NumPy", declare_logits, logits_command},
    {"perplexity", "Measure how well a model predicts a text", declare_perplexity, perplexity_command},
    {"bench", "Measure the speed of reading prompts and of generating", declare_bench, bench_command},
    {"inspect", "List a model's metadata and tensors", declare_inspect, inspect_command},
    {"devices", "List the devices, and why each plugin did or did not load", declare_devices,
     devices_command},
    {"plan", "Show a model's memory, layouts and fallbacks without loading it", declare_plan, plan_command},
    {"check", "Test every kernel of a device against the reference", declare_check, check_command},
    {"verify", "Run a model on a device beside a trusted one, node by node", declare_verify, verify_command},
    {"convert", "Write a model as a GGUF file, quantised or not", declare_convert, convert_command},
    {"worker", "Offer this machine's devices to --device remote:HOST:PORT", declare_worker, worker_command},
    {"completions", "Print a shell's script for completing these commands", declare_completions,
     completions_command},
    {"manual", "Print the man page", [](App&, Arguments&) {}, manual_command},
};

// llama.cpp has long names with one dash, which CLI11 would read as a letter and its value.
constexpr std::pair<std::string_view, const char*> one_dash_aliases[] = {
    {"-hf", "--hf-repo"},     {"-ngl", "--gpu-layers"},  {"-sys", "--system"},     {"-np", "--parallel"},
    {"-no-cnv", "--raw"},     {"-dev", "--device"},      {"-ub", "--ubatch-size"}, {"-ctk", "--cache-type"},
    {"-ctv", "--cache-type"}, {"-cmoe", "--cpu-experts"}};

std::string with_two_dashes(const std::string& word, const App& app) {
  for (const auto& [alias, name] : one_dash_aliases) {
    if (word == alias && app.get_option_no_throw(name) != nullptr) return name;
  }
  throw UsageError(fmt::format("there is no option {}", word));
}

void respell(std::vector<std::string>& words, const App& app) {
  const auto is_letter = [](char c) { return is_ascii_word(c) && !is_ascii_digit(c); };
  for (size_t index = 0; index < words.size() && words[index] != "--"; ++index) {
    std::string& word = words[index];
    if (word.size() > 2 && word[0] == '-' && is_letter(word[1]) && is_letter(word[2])) {
      word = with_two_dashes(word, app);
    }
    const Option* option = word.starts_with('-') ? app.get_option_no_throw(word) : nullptr;
    if (option != nullptr && option->get_items_expected_min() > 0) ++index;  // its value is left alone
  }
}

std::string overview() {
  std::string text =
      fmt::format("quern {}.\n\nUsage: quern COMMAND [OPTIONS]\n\nCommands:\n", program_purpose);
  for (const Command& command : commands) text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  text += "\n`quern COMMAND --help` lists a command's options, and `quern --version` the version.\n";
  text += fmt::format("{}\n\nExamples:\n", exit_statuses);
  for (const std::string_view example : usage_examples) text += fmt::format("  {}\n", example);
  return text;
}

OptionOutline outline_of(const Option& option) {
  OptionOutline outline{.help = option.get_description()};
  for (const std::string& name : option.get_snames()) outline.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) outline.names.push_back("--" + name);
  for (const auto& [alias, name] : one_dash_aliases) {
    if (option.check_name(name)) outline.names.emplace_back(alias);
  }
  if (option.get_items_expected_min() > 0)
    outline.value = option.get_positional() ? option.get_name(true) : option.get_type_name();
  return outline;
}

std::optional<Arguments> parse_command(const Command& command, std::vector<std::string> words,
                                       Console& console) {
  Arguments arguments{.command = command.run};
  App app(command.summary, fmt::format("quern {}", command.name));
  app.formatter(std::make_shared<HelpFormatter>());
  command.declare(app, arguments);
  arguments.runs_on_devices = app.get_option_no_throw("--device") != nullptr;
  try {
    respell(words, app);
    std::ranges::reverse(words);
    app.parse(words);
    if (arguments.model.empty() && !arguments.media.empty()) {
      arguments.model = arguments.media.front();
      arguments.media.erase(arguments.media.begin());
    }
    if (app.get_option_no_throw("MODEL") != nullptr && arguments.model.empty()) {
      throw UsageError("name a model: a GGUF file, a Hugging Face folder or a hub name");
    }
  } catch (const CLI::CallForHelp&) {
    console.output(app.help());
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    throw UsageError(fmt::format("{}\nSee `quern {} --help`.", error.what(), command.name));
  }
  arguments.threads = std::max(arguments.threads, 0);
  if (const int32_t micro = arguments.micro_batch_tokens; micro > 0) {
    arguments.batch_tokens = arguments.batch_tokens > 0 ? std::min(arguments.batch_tokens, micro) : micro;
  }
  return arguments;
}

}  // namespace

std::vector<CommandOutline> command_outlines() {
  std::vector<CommandOutline> outlines;
  for (const Command& command : commands) {
    Arguments unused;
    App app;
    command.declare(app, unused);
    CommandOutline outline{command.name, command.summary, app.get_footer()};
    for (const Option* option : app.get_options())
      (option->get_positional() ? outline.positionals : outline.options).push_back(outline_of(*option));
    outlines.push_back(std::move(outline));
  }
  return outlines;
}

std::optional<Arguments> parse_arguments(std::vector<std::string> words, Console& console) {
  if (words.empty()) throw UsageError("name a command\n\n" + overview());
  if (words.size() == 2 && words.front() == "help") words = {words.back(), "--help"};
  const std::string name = words.front();
  words.erase(words.begin());
  if (name == "--help" || name == "-h" || name == "help") {
    console.output(overview());
    return std::nullopt;
  }
  if (name == "--version") {
    console.print("quern {}\n", quern_version());
    return std::nullopt;
  }
  const Command* command = std::ranges::find(commands, name, &Command::name);
  if (command == std::end(commands)) {
    throw UsageError(fmt::format("there is no command \"{}\"\nSee `quern --help`.", name));
  }
  return parse_command(*command, std::move(words), console);
}

}  // namespace quern::cli
