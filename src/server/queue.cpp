#include "server/queue.h"

#include "server/api_error.h"

namespace quern::server {

Queue::Place::Place(Queue& queue) : queue_(queue) {
  const std::lock_guard lock(queue_.mutex_);
  if (queue_.is_closed_)
    throw ApiError(503, "the server is stopping, and takes no new requests", "", "draining");
  take(1);
}

void Queue::Place::grow_to(int64_t replies, const char* param) {
  if (replies > queue_.capacity_) {
    refuse(param,
           "the request asks for {} replies and the server has room for {}: ask for fewer, or raise --queue",
           replies, queue_.capacity_);
  }
  const std::lock_guard lock(queue_.mutex_);
  take(replies - held_);
}

void Queue::Place::take(int64_t more) {
  if (queue_.length_ + more > queue_.capacity_) {
    throw ApiError(429,
                   fmt::format("the queue is full, with {} replies running or waiting: try again shortly",
                               queue_.length_),
                   "", "queue_full");
  }
  queue_.length_ += more;
  held_ += more;
}

void Queue::Place::leave() {
  const std::lock_guard lock(queue_.mutex_);
  queue_.length_ -= std::exchange(held_, 0);
}

int64_t Queue::length() const {
  const std::lock_guard lock(mutex_);
  return length_;
}

void Queue::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
}

void Turns::take(const std::function<void()>& check, const std::function<void()>& work) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = line_.emplace_back(tickets_++);
  std::exception_ptr failure;
  try {
    for (bool is_first = false; !is_first;) {
      is_first =
          moved_.wait_for(lock, std::chrono::milliseconds(20), [&] { return line_.front() == ticket; });
      lock.unlock();
      check();
      if (is_first) work();
      lock.lock();
    }
  } catch (...) {
    failure = std::current_exception();
    lock.lock();
  }
  std::erase(line_, ticket);
  moved_.notify_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace quern::server
