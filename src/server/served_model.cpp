#include "server/served_model.h"

#include <quern/worker.h>

#include <array>

namespace quern::server {
namespace {

template <class Info>
void note_device(const Info& info, ServedModel::Facts& facts) {
  facts.device = info.device;
  facts.device_description = info.device_description;
  facts.device_variant = info.device_variant;
}

// Loading an image model as a language model gives the error that it deserves.
Task own_task(const client::Source& source) {
  int32_t task = 0;
  client::call(quern_source_get_task, source.get(), &task);
  return task == QUERN_TASK_SPEECH      ? Task::speech
         : task == QUERN_TASK_EMBEDDING ? Task::embedding
                                        : Task::language;
}

}  // namespace

const char* name_of(Task task) {
  return std::array{"language", "embedding", "speech"}[static_cast<size_t>(task)];
}

quern_batcher_info Engine::batcher_info() const {
  quern_batcher_info info{sizeof info};
  client::call(quern_batcher_get_info, batcher.get(), &info);
  return info;
}

void Engine::ping() const {
  if (model) client::call(quern_model_ping, model.get());
  if (embedder) client::call(quern_embedder_ping, embedder.get());
  if (speech) client::call(quern_speech_model_ping, speech.get());
}

ServedModel::ServedModel(const client::Runtime& runtime, ModelSetup setup, Log log)
    : runtime_(runtime),
      setup_(std::move(setup)),
      log_(std::move(log)),
      task_(setup_.task ? *setup_.task : own_task(setup_.source)),
      first_reporter_(setup_.options.reporter),
      reporter_{.size = sizeof reporter_, .user = this} {
  reporter_.on_warning = [](void* user, const char* message) {
    ServedModel& self = *static_cast<ServedModel*>(user);
    self.warnings_.emplace_back(message);
    if (self.first_reporter_ != nullptr)
      self.first_reporter_->on_warning(self.first_reporter_->user, message);
  };
  reporter_.on_progress = [](void* user, const char* what, uint64_t done, uint64_t total) {
    const ServedModel& self = *static_cast<ServedModel*>(user);
    if (self.first_reporter_ == nullptr) return self.is_closing_ ? 0 : 1;
    return self.first_reporter_->on_progress(self.first_reporter_->user, what, done, total);
  };
  setup_.options.context = &setup_.context;
  setup_.options.reporter = setup_.context.reporter = &reporter_;
  state_.engine = load(facts_);
  first_reporter_ = nullptr;
  facts_.warning_count = warnings_.size();
  if (task_ == Task::language) dialect_ = find_dialect(*vocabulary_);
  queue_.set_capacity(facts_.slots + setup_.most_waiting);
  recovery_ = std::thread([this] { recover(); });
}

ServedModel::~ServedModel() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  recovery_.join();
}

std::shared_ptr<Engine> ServedModel::load(Facts& facts) {
  using namespace client;
  const quern_source* source = setup_.source.get();
  const auto load_vocabulary = [&] {
    if (vocabulary_) return;
    const quern_tokenizer_options options{sizeof options, first_reporter_,
                                          setup_.chat_template ? setup_.chat_template->c_str() : nullptr};
    vocabulary_ = std::make_unique<Vocabulary>(make<Tokenizer>(quern_tokenizer_load, source, &options));
  };
  auto engine = std::make_shared<Engine>();
  if (task_ == Task::language) {
    const Model& model = engine->model =
        make<Model>(quern_model_load, runtime_.get(), source, &setup_.options);
    load_vocabulary();
    engine->batcher = make<decltype(engine->batcher)>(quern_batcher_create, model.get(),
                                                      vocabulary_->handle(), &setup_.context);
    note_device(info_of(model), facts);
    facts.vocabulary_size = info_of(model).vocabulary_size;
    facts.slots = engine->batcher_info().sequences;
    facts.context_tokens = engine->batcher_info().context_tokens;
  } else if (task_ == Task::embedding) {
    const quern_embedder_options options{sizeof options, &setup_.options};
    engine->embedder = make<Embedder>(quern_embedder_load, runtime_.get(), source, &options);
    load_vocabulary();
    const quern_embedder_info info = info_of(engine->embedder);
    note_device(info, facts);
    facts.vocabulary_size = vocabulary_->size();
    facts.context_tokens = info.most_tokens;
    facts.dimensions = info.dimensions;
  } else {
    engine->speech = make<SpeechModel>(quern_speech_model_load, runtime_.get(), source, &setup_.options);
    note_device(info_of(engine->speech), facts);
  }
  return engine;
}

ServedModel::State ServedModel::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void ServedModel::lose(Engine& engine, const std::string& failure) {
  {
    const std::lock_guard lock(mutex_);
    if (state_.engine.get() != &engine) return;
    state_.failure = failure;
    ++state_.losses;
    engine.is_lost = true;
    lost_ = std::move(state_.engine);
  }
  log_(fmt::format("warning: {} has lost its device, and will be loaded again: {}", name(), failure));
  changed_.notify_all();
}

void ServedModel::watch(Engine& engine) try { engine.ping(); } catch (...) {
  lose(engine, current_error().what());
}

void ServedModel::recover() {
  using namespace std::chrono_literals;
  std::unique_lock lock(mutex_);
  const auto rest = [&](auto time) {
    return !changed_.wait_for(lock, time, [&] { return is_closing_.load(); });
  };
  while (true) {
    // Or /health would be wrong while no request comes.
    while (!changed_.wait_for(lock, 1s, [&] { return is_closing_ || !state_.engine; })) {
      const std::shared_ptr<Engine> engine = state_.engine;
      lock.unlock();
      watch(*engine);
      lock.lock();
    }
    // The device may not have room for the model twice. Freeing it can take as long as a call that fails, so
    // this thread is the last to hold it.
    while (lost_.use_count() > 1 && rest(10ms)) continue;
    if (is_closing_) return;
    std::shared_ptr<Engine> engine = std::move(lost_);
    lock.unlock();
    engine.reset();
    std::string failure;
    try {
      warnings_.clear();
      Facts facts;
      std::shared_ptr<Engine> loaded = load(facts);
      // A device that comes back short of memory must not leave the model on the CPU for good.
      if (facts.device != facts_.device || warnings_.size() > facts_.warning_count)
        fail(Code::device, "it does not load as it did: {}",
             warnings_.empty() ? "it goes to " + facts.device : warnings_.front());
      engine = std::move(loaded);
      log_(fmt::format("{} is back", name()));
    } catch (...) {
      failure = current_error().what();
    }
    lock.lock();
    state_.engine = std::move(engine);
    state_.failure = failure;
    rest(1s);  // also after a success, since a device may load well and then fail each run
  }
}

}  // namespace quern::server
