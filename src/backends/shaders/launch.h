// One kernel on one piece of its work, and the cutting of work into pieces that a device can take.
#pragma once

#include <compare>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backends/kit/instance_plan.h"
#include "backends/shaders/abilities.h"

namespace quern::shaders {

struct Kernel {
  std::string shader;               // a name from cmake/shaders.cmake
  std::vector<uint32_t> constants;  // the specialisation constants after the first, which is `threads`
  uint32_t threads = 128;
  uint32_t lanes = 0;         // if not 0, subgroups must be full and of this size
  uint32_t ending = 0;        // the constant `ending_constant`, which slang/epilogue.slang explains
  uint32_t joined_slots = 0;  // a bit for each that is read through the written one

  // The specialisation constant of this number.
  uint32_t constant(uint32_t id) const;
  auto operator<=>(const Kernel&) const = default;
};

inline constexpr uint32_t ending_constant = 30;
inline constexpr uint32_t joined_slots_constant = 31;

// "name_16x16x16"
std::string sized(std::string_view name, MatrixSize size);

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  int64_t last() const { return end() - 1; }
  Range operator*(int64_t width) const { return {first * width, count * width}; }
  // The rows of this width that it touches.
  Range operator/(int64_t width) const { return {first / width, last() / width - first / width + 1}; }
};

// The words of a buffer that a launch touches. Operands with the same slot share a binding.
struct Operand {
  int slot;
  int buffer = kit::no_buffer;
  Range words;
  int64_t origin = 0;  // the word that the kernel counts from
};
inline constexpr int written_slot = 3;

inline Operand result(int buffer, Range words) { return {written_slot, buffer, words}; }

struct Launch {
  // `work` is in operations.
  Launch(Kernel what, int64_t group_count, double operations)
      : kernel(std::move(what)), groups(group_count), work(operations) {}

  // Adds to the kernel's push constants, in the order of its Job after the Grid.
  template <class... Fields>
  Launch& with(const Fields&... fields) {
    (add(fields), ...);
    return *this;
  }

  Kernel kernel;
  int64_t groups;
  double work;
  int unjoined_slot = -1;  // its operands are small: copying them aside costs less than another pipeline
  std::vector<uint32_t> pushed = {0, 0};
  std::vector<std::pair<size_t, Operand>> operands;  // with their places in `pushed`

 private:
  void add(std::integral auto number) { pushed.push_back(static_cast<uint32_t>(number)); }
  void add(float number);
  void add(Range range) { with(range.first, range.count); }
  void add(const Operand& operand);
};

// Where each buffer lies.
struct Layout {
  struct Place {
    int block = 0;
    int64_t offset = 0;
  };
  std::vector<int64_t> blocks;  // their sizes
  std::vector<Place> places;
};

struct Axis {
  int64_t extent;
  int64_t step = 1;  // pieces start at its multiples
};
using Piece = std::span<const Range>;

// Collects one step's launches for one run's sizes.
struct Frame {
  ir::Sizes sizes;
  ir::Sizes bounds;
  const Abilities& device;
  const Layout& layout;
  std::vector<Launch> launches;
  kit::KernelId row = 0;  // of the kernel table

  // Launches make(piece) for pieces that cover the axes, and that each fit the bindings and a submission.
  // Of two pieces that differ along one axis, the earlier goes first.
  void cover(std::span<const Axis> axes, const std::function<Launch(Piece)>& make);
  void cover(std::initializer_list<Axis> axes, const std::function<Launch(Piece)>& make) {
    cover(std::span(axes.begin(), axes.size()), make);
  }
  // For a kernel with a thread for each item. make(items, launch) adds to the push constants after the items.
  void for_items(const Kernel& kernel, int64_t count, double work_for_each,
                 const std::function<void(Range, Launch&)>& make);
  // Whether one binding can reach both as they lie.
  bool are_close(const Operand& a, const Operand& b) const;
};

// What moving one word costs, in operations.
inline constexpr double word_work = 40;

}  // namespace quern::shaders
