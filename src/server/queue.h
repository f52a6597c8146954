// How many requests a model takes on, and in what order. Any thread may use these.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

namespace quern::server {

// Counts the replies that are running or waiting, and refuses those that it has no room for.
class Queue {
 public:
  // Room for one reply, from before its request's body is read, so that bodies' memory is bounded too.
  class Place {
   public:
    explicit Place(Queue& queue);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() { leave(); }

    // `param` is the field that asks for so many.
    void grow_to(int64_t replies, const char* param);
    void leave();

   private:
    void take(int64_t more);

    Queue& queue_;
    int64_t held_ = 0;
  };

  void set_capacity(int64_t capacity) { capacity_ = capacity; }  // before any use
  int64_t capacity() const { return capacity_; }
  int64_t length() const;
  // Those that have a place keep it.
  void close();

 private:
  mutable std::mutex mutex_;
  int64_t capacity_ = 0;
  int64_t length_ = 0;
  bool is_closed_ = false;
};

// For a model that serves one request at a time: first come, first served.
class Turns {
 public:
  // Waits for its turn and runs `work`. Meanwhile it calls `check` now and then, which may throw to give up.
  void take(const std::function<void()>& check, const std::function<void()>& work);

 private:
  std::mutex mutex_;
  std::condition_variable moved_;
  std::deque<uint64_t> line_;
  uint64_t tickets_ = 0;
};

}  // namespace quern::server
