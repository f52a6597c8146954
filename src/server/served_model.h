// A model on its device, which is loaded again if that device is lost.
#pragma once

#include <quern/batch.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "client/handles.h"
#include "server/dialect.h"
#include "server/queue.h"
#include "server/settings.h"
#include "server/vocabulary.h"

namespace quern::server {

enum class Task : uint8_t { language, embedding, speech };

// "language", and so on.
const char* name_of(Task task);

struct ModelSetup {
  std::vector<std::string> names;  // the first is the one that is listed
  std::optional<Task> task;        // by default what the model is made for
  client::Source source;
  std::optional<std::string> chat_template;
  // Their strings must outlive the model. Their reporters serve the first load alone.
  quern_model_options options;
  quern_context_options context;
  int64_t most_waiting = 0;
};

// What one load gave. It has only its task's handles.
struct Engine {
  client::Model model;
  std::unique_ptr<quern_batcher, client::Release<quern_batcher_free>> batcher;
  client::Embedder embedder;
  client::SpeechModel speech;
  Turns turns;  // with the embedder or the speech model, each of which uses every thread
  std::atomic<bool> is_lost = false;

  quern_batcher_info batcher_info() const;
  // Fails if a worker is lost.
  void ping() const;
};

// Any thread may use it.
class ServedModel {
 public:
  // Of the first load.
  struct Facts {
    std::string device;
    std::string device_description;
    std::string device_variant;
    int64_t slots = 1;
    int64_t context_tokens = 0;
    int64_t vocabulary_size = 0;
    int64_t dimensions = 0;
    size_t warning_count = 0;
  };

  struct State {
    std::shared_ptr<Engine> engine;  // none while the device is lost
    std::string failure;
    int64_t losses = 0;
  };

  // The runtime must outlive this.
  ServedModel(const client::Runtime& runtime, ModelSetup setup, Log log);
  ~ServedModel();

  const std::vector<std::string>& names() const { return setup_.names; }
  const std::string& name() const { return names().front(); }
  Task task() const { return task_; }
  const Facts& facts() const { return facts_; }
  int32_t threads() const { return setup_.context.threads; }
  const Vocabulary& vocabulary() const { return *vocabulary_; }  // not of a speech model
  const Dialect& dialect() const { return dialect_; }
  Queue& queue() { return queue_; }

  State state() const;
  // Does nothing if that engine has been given up already.
  void lose(Engine& engine, const std::string& failure);

 private:
  std::shared_ptr<Engine> load(Facts& facts);
  void watch(Engine& engine);
  void recover();

  const client::Runtime& runtime_;
  ModelSetup setup_;
  Log log_;
  Task task_;
  Facts facts_;
  std::unique_ptr<const Vocabulary> vocabulary_;
  Dialect dialect_;
  Queue queue_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
  std::shared_ptr<Engine> lost_;
  std::atomic<bool> is_closing_ = false;
  const quern_reporter* first_reporter_;  // null after the first load
  std::vector<std::string> warnings_;     // of the last load
  quern_reporter reporter_;
  std::thread recovery_;
};

}  // namespace quern::server
