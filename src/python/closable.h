#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "base/error.h"
#include "python/interpreter.h"

namespace quern::python {

// How many forks lie between the first process and this one.
inline uint64_t forks = 0;

// Handles that one thread may close while others use them: each call holds a share until it returns. The GIL
// guards this object, and must be held when a share goes.
template <class Handles>
class Closable {
 public:
  explicit Closable(std::shared_ptr<Handles> handles) {
    Handles* const pointer = handles.get();
    handles_ = {pointer, [owner = std::move(handles)](Handles*) mutable {
                  const Unlocked unlocked;  // a step may have to end first
                  owner.reset();
                }};
  }
  Closable(const Closable&) = delete;
  Closable& operator=(const Closable&) = delete;
  ~Closable() { close(); }

  void check() const {
    if (is_inherited()) {
      fail(Code::invalid_argument,
           "the model was loaded before a fork, and its threads are not in this process: load it here");
    }
    if (!handles_) fail(Code::cancelled, "the model is closed: load it again");
  }

  std::shared_ptr<Handles> share() const {
    check();
    return handles_;
  }

  void close() {
    // Freeing them would wait for threads that do not exist.
    if (is_inherited()) std::construct_at(&handles_);
    handles_.reset();
  }

 private:
  bool is_inherited() const { return forks_ != forks; }

  std::shared_ptr<Handles> handles_;
  uint64_t forks_ = forks;
};

}  // namespace quern::python
