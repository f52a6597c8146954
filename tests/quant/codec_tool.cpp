// codec_tool OPERATION FORMAT INPUT OUTPUT: runs "decode" or "encode" over a file of raw data. "narrow"
// applies base/half.h to floats, which unlike "encode" lets them overflow.
#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/half.h"
#include "base/numbers.h"
#include "quant/codec.h"

namespace quern {
namespace {

void run(std::string_view operation, std::string_view name, const Path& input_path, const Path& output_path) {
  const auto found = std::ranges::find(format::all, name, &Format::name);
  if (found == format::all.end()) fail(Code::invalid_argument, "there is no format {}", name);
  const Format& format = **found;
  const auto input = MappedFile::open(input_path);
  const auto data = input->data();
  const std::span floats(reinterpret_cast<const float*>(data.data()), data.size() / sizeof(float));

  AtomicFile output(output_path);
  if (operation == "decode") {
    std::vector<float> values(data.size() / format.block_bytes * format.block_values);
    decode(format, data, values);
    output.write({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(float)});
  } else {
    std::vector<uint8_t> bytes(format.bytes_for(std::ssize(floats)));
    if (operation == "encode") {
      encode(format, floats, bytes);
    } else {
      const auto narrow = &format == &format::f16 ? float_to_f16 : float_to_bf16;
      for (size_t i = 0; i < floats.size(); ++i) store_unaligned(&bytes.at(2 * i), narrow(floats[i]));
    }
    output.write(bytes);
  }
  output.commit();
}

}  // namespace
}  // namespace quern

int main(int count, char** arguments) {
  if (count != 5) return 2;
  try {
    quern::run(arguments[1], arguments[2], arguments[3], arguments[4]);
  } catch (...) {
    std::fputs(quern::current_error().what(), stderr);
    return 1;
  }
}
