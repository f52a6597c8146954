#include "base/host.h"

// Addresses and sizes are doubles, which JavaScript sees alike whatever the size of a pointer.
extern "C" double quern_host(double request, double length, double bytes, double count);
extern "C" void quern_host_reply(double target);

std::string quern::ask_host(std::string_view request, std::span<const uint8_t> bytes) {
  const auto address = [](const void* pointer) {
    return static_cast<double>(reinterpret_cast<uintptr_t>(pointer));
  };
  const double length = quern_host(address(request.data()), static_cast<double>(request.size()),
                                   address(bytes.data()), static_cast<double>(bytes.size()));
  std::string reply(static_cast<size_t>(length), '\0');
  quern_host_reply(address(reply.data()));
  return reply;
}
