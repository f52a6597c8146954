// F16 numbers in pairs, as 32-bit words: this needs no capability.
#pragma once

float4 widen(uint2 pairs) { return float4(unpackHalf2x16ToFloat(pairs.x), unpackHalf2x16ToFloat(pairs.y)); }

// Some drivers round towards zero, which doubles the error and biases it. This leaves them nothing to round.
float4 nearest_f16(float4 values) {
  return asfloat(asuint(values + asfloat(asuint(values) & 0xFF800000) / 2048) & 0xFFFFE000);
}
uint2 narrow(float4 values) {
#if ROUNDS_TO_NEAREST
  return uint2(bit_cast<uint>(half2(values.xy)), bit_cast<uint>(half2(values.zw)));
#else
  let nearest = nearest_f16(values);
  return uint2(packHalf2x16(nearest.xy), packHalf2x16(nearest.zw));
#endif
}

// Unlike clamp, this keeps a NaN.
float4 within_f16(float4 values) {
  return select(values > 65504, float4(65504), select(values < -65504, float4(-65504), values));
}

// A row of activations in F16 is padded to whole units of 32. After it comes the number that they were
// divided by, which keeps large ones finite.
uint half_row_words(uint columns) { return (columns + 31) / 32 * 16 + 8; }
uint half_row_scale(uint columns) { return half_row_words(columns) - 8; }
