// Where a cache's F16 numbers lie. Each head has its own pages of 64 tokens, padded to whole quads of eight
// numbers. Values are stored token by token. Keys are stored quad by quad, so that threads with a token each
// read neighbouring memory. In bytes, a quad's place holds two words of codes, plus 128, and the page ends
// with a float for each four quads.
#pragma once

static const uint page_tokens = 64;

struct Cells {
  uint head_size;
  uint head_quads;  // in all of one head's pages

  uint width() { return (head_size + 7) / 8; }
  uint of_value(uint head, uint slot, uint quad) { return head * head_quads + slot * width() + quad; }
  uint of_key(uint head, uint slot, uint quad) {
    return head * head_quads + (slot / page_tokens * width() + quad) * page_tokens + slot % page_tokens;
  }

  // In bytes, and counted in words: a quad's codes, and its scale.
  uint2 of_bytes(uint head, uint slot, uint quad, bool of_keys) {
    let page = 4 * head * head_quads + slot / page_tokens * 144 * width();
    let cell = slot % page_tokens;
    return page + uint2(2 * (of_keys ? quad * page_tokens + cell : cell * width() + quad),
                        128 * width() + quad / 4 * page_tokens + cell);
  }
}

// Two pairs, by their two cosines and sines.
float4 turned(float4 x, float4 by) { return x * by.xxzz + float4(-x.y, x.x, -x.w, x.z) * by.yyww; }
