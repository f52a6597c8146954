#include "convert/quantised_source.h"

#include <algorithm>
#include <array>

#include "convert/format_choice.h"
#include "quant/codec.h"

namespace quern {
namespace {

constexpr uint32_t quantization_version = 2;  // of the block layouts in quant/format.h

std::vector<uint8_t> recode(const Format& from, std::span<const uint8_t> input, const Format& to,
                            int64_t count) {
  constexpr int64_t piece = 4096;  // whole blocks of every format, and stays in the cache
  std::array<float, piece> buffer;
  std::vector<uint8_t> output(to.bytes_for(count));
  for (int64_t done = 0; done < count; done += piece) {
    const int64_t size = std::min(piece, count - done);
    const auto values = std::span(buffer).first(size);
    decode(from, input.subspan(from.bytes_for(done), from.bytes_for(size)), values);
    encode(to, values, std::span(output).subspan(to.bytes_for(done), to.bytes_for(size)));
  }
  return output;
}

class QuantisedSource final : public TensorSource {
 public:
  QuantisedSource(std::shared_ptr<const TensorSource> source, Metadata metadata,
                  std::vector<TensorInfo> tensors)
      : source_(std::move(source)), metadata_(std::move(metadata)), tensors_(std::move(tensors)) {}

  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return tensors_; }

  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override {
    Bytes input = source_->read(index, first_row, row_count);
    const Format* from = source_->tensors()[index].format;
    const TensorInfo& tensor = tensors_[index];
    if (from == tensor.format) return input;
    try {
      return Bytes::owning(recode(*from, input.data, *tensor.format, row_count * tensor.columns()));
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", tensor.name, error.what());
    }
  }

 private:
  std::shared_ptr<const TensorSource> source_;
  Metadata metadata_;
  std::vector<TensorInfo> tensors_;
};

}  // namespace

std::shared_ptr<const TensorSource> quantised(std::shared_ptr<const TensorSource> source, const Mix& mix,
                                              const Reporter& reporter) {
  Metadata metadata = source->metadata();
  metadata.set("general.file_type", mix.file_type);
  metadata.set("general.quantization_version", quantization_version);
  std::vector<TensorInfo> tensors = choose_formats(*source, mix, reporter);
  return std::make_shared<QuantisedSource>(std::move(source), std::move(metadata), std::move(tensors));
}

std::shared_ptr<const TensorSource> with_exact_tensors(const std::shared_ptr<const TensorSource>& source) {
  return std::make_shared<QuantisedSource>(source, source->metadata(), keep_formats(*source));
}

}  // namespace quern
