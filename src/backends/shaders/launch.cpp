#include "backends/shaders/launch.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/numbers.h"

namespace quern::shaders {
namespace {

constexpr uint32_t absent = 0x80000000;

// By how many times a launch is too large, in two ways.
struct Excess {
  double bytes = 0;
  double work = 0;

  Excess(const Launch& launch, const Abilities& device) {
    std::array<int64_t, binding_count> sizes = {};
    for (const auto& [place, operand] : launch.operands)
      sizes[operand.slot] += 4 * operand.words.count + 2 * alignment;
    const auto beyond = [](auto size, auto limit) {
      return std::max(static_cast<double>(size) / static_cast<double>(limit) - 1, 0.0);
    };
    for (const int64_t size : sizes) bytes += beyond(size, device.binding_bytes);
    // Threads are numbered in 32 bits.
    bytes += beyond(launch.groups, std::min(device.line_groups * device.line_groups, int64_t{1} << 24));
    // Workgroups that would all run at once end no sooner apart.
    if (!device.is_roomy || launch.groups > 2 * device.parallel_groups)
      work = beyond(launch.work, device.submission_work);
  }

  double both() const { return bytes + work; }
};

void cover_piece(Frame& frame, std::span<const Axis> axes, const std::vector<Range>& piece,
                 const std::function<Launch(Piece)>& make) {
  Launch launch = make(piece);
  const Excess excess(launch, frame.device);
  std::vector<Range> first;
  size_t cut = 0;
  double least = excess.bytes > 0 ? INFINITY : excess.both();
  for (size_t axis = 0; axis < axes.size() && excess.both() > 0; ++axis) {
    std::vector<Range> half = piece;
    half[axis].count = round_up(divide_up(piece[axis].count, 2), axes[axis].step);
    if (half[axis].count >= piece[axis].count) continue;
    if (const double left = Excess(make(half), frame.device).both(); left < least)
      least = left, cut = axis, first = std::move(half);
  }
  if (first.empty()) {
    if (excess.bytes > 0) {
      fail(Code::unsupported,
           "the smallest piece of it takes more than the {} bytes that the device can bind: use a smaller "
           "input or context, or another device",
           with_commas(frame.device.binding_bytes));
    }
    frame.launches.push_back(std::move(launch));
    return;
  }
  std::vector<Range> second = piece;
  second[cut] = {first[cut].end(), piece[cut].count - first[cut].count};
  cover_piece(frame, axes, first, make);
  cover_piece(frame, axes, second, make);
}

}  // namespace

uint32_t Kernel::constant(uint32_t id) const {
  if (id == ending_constant) return ending;
  return id == 0 ? threads : id == joined_slots_constant ? joined_slots : constants.at(id - 1);
}

std::string sized(std::string_view name, MatrixSize size) {
  return fmt::format("{}_{}x{}x{}", name, size.m, size.n, size.k);
}

void Launch::add(float number) { pushed.push_back(std::bit_cast<uint32_t>(number)); }

void Launch::add(const Operand& operand) {
  if (operand.buffer != kit::no_buffer) operands.emplace_back(pushed.size(), operand);
  pushed.push_back(absent);
}

void Frame::cover(std::span<const Axis> axes, const std::function<Launch(Piece)>& make) {
  std::vector<Range> whole;
  for (const Axis& axis : axes) {
    if (axis.extent <= 0) return;
    whole.push_back({0, axis.extent});
  }
  cover_piece(*this, axes, whole, make);
}

void Frame::for_items(const Kernel& kernel, int64_t count, double work_for_each,
                      const std::function<void(Range, Launch&)>& make) {
  cover({{count}}, [&](Piece piece) {
    Launch launch(kernel, divide_up(piece[0].count, 128),
                  work_for_each * static_cast<double>(piece[0].count));
    make(piece[0], launch.with(piece[0]));
    return launch;
  });
}

bool Frame::are_close(const Operand& a, const Operand& b) const {
  const Layout::Place first = layout.places[a.buffer];
  const Layout::Place second = layout.places[b.buffer];
  const int64_t begin = std::min(first.offset + 4 * a.words.first, second.offset + 4 * b.words.first);
  const int64_t end = std::max(first.offset + 4 * a.words.end(), second.offset + 4 * b.words.end());
  return first.block == second.block && end - begin + 2 * alignment <= device.binding_bytes;
}

}  // namespace quern::shaders
