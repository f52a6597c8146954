#include "image/jpeg.h"

#include <csetjmp>
#include <cstdio>

// It needs <cstdio> first.
#include <jpeglib.h>
// And this needs jpeglib.h.
#include <jerror.h>

#include "base/error.h"
#include "image/decode.h"

namespace quern {
namespace {

// Each is a pass over the whole image. Encoders write about ten.
constexpr int most_scans = 100;

class Decoder {
 public:
  Decoder() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = [](j_common_ptr state, int) {
      if (means_lost_pixels(state->err->msg_code)) stop(state);
    };
    progress_.progress_monitor = [](j_common_ptr state) {
      if (static_cast<Decoder*>(state->client_data)->state_.input_scan_number > most_scans) stop(state);
    };
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&state_); }

  DecodedImage decode(std::string_view bytes, const std::string& name) {
    if (!attempt([&] { read_header(bytes); })) return failure(name);
    const int64_t width = state_.image_width;
    const int64_t height = state_.image_height;
    check_image_size(width, height, name);
    const bool inks = state_.num_components == 4;
    state_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    const int64_t step = inks ? 4 : 3;
    const std::shared_ptr<uint8_t[]> pixels(new uint8_t[width * height * step]);  // untouched until decoded
    if (!attempt([&] { read_rows(pixels.get(), width * step); })) return failure(name);
    // Adobe's convention stores the light that each ink leaves, so black multiplies the others.
    for (int64_t at = 0; inks && at < width * height * step; at += step) {
      for (int64_t ink = at; ink < at + 3; ++ink) pixels[ink] = (pixels[ink] * pixels[at + 3] + 127) / 255;
    }
    return {{pixels.get(), width, height, step, width * step, pixels}};
  }

 private:
  // libjpeg only warns of these, and fills the rest with grey.
  static bool means_lost_pixels(int code) {
    return code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
           code == JWRN_MUST_RESYNC;
  }

  // An exception may not pass through C, so this jumps. No frame that it leaves has a destructor.
  [[noreturn]] static void stop(j_common_ptr state) {
    std::longjmp(static_cast<Decoder*>(state->client_data)->landing_, 1);
  }

  template <class Work>
  bool attempt(Work work) {
    if (setjmp(landing_) != 0) return false;
    work();
    return true;
  }

  void read_header(std::string_view bytes) {
    jpeg_create_decompress(&state_);
    state_.progress = &progress_;
    jpeg_mem_src(&state_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    jpeg_read_header(&state_, TRUE);
  }

  void read_rows(uint8_t* pixels, int64_t row_bytes) {
    jpeg_start_decompress(&state_);
    while (state_.output_scanline < state_.output_height) {
      uint8_t* row = pixels + state_.output_scanline * row_bytes;
      jpeg_read_scanlines(&state_, &row, 1);
    }
    jpeg_finish_decompress(&state_);
  }

  DecodedImage failure(const std::string& name) const {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (state_.input_scan_number > most_scans) {
      fail(Code::unsupported, "{} has more than the limit of {} scans: save it again", name, most_scans);
    }
    return {.cut_short = errors_.msg_code == JWRN_JPEG_EOF};
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf landing_{};
};

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes, const std::string& name) {
  return Decoder().decode(bytes, name);
}

}  // namespace quern
