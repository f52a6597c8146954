// Walks up to six axes of up to three arrays, each with its own strides: copies, and unary and binary ops.
#include "functions.slang"

[[vk::constant_id(1)]]
const uint axes = 1;

struct Axis {
  uint extent;
  uint a, b, y;
}

struct Job {
  Grid grid;
  uint count;
  uint function;
  Operand<0> a;
  Operand<1> b;
  Result y;
  Axis axis[6];  // innermost first
}
JOB(Job);

// In the order of ir::Binary::Function.
float binary(float a, float b) {
  switch (job.function) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return a / b;
    case 4: return a < b ? b : a;
    default: return b < a ? b : a;
  }
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint rest;
  if (!find_item(job.grid, { 0, job.count }, id, thread, rest))
    return;
  uint3 at = 0;
  [ForceUnroll]
  for (uint i = 0; i < 6; ++i) {
    if (i < axes) {
      let axis = job.axis[i];
      at += (i + 1 == axes ? rest : rest % axis.extent) * uint3(axis.a, axis.b, axis.y);
      rest /= axis.extent;
    }
  }
  if (job.b.given())
    job.y.set(at.z, binary(job.a.number(at.x), job.b.number(at.y)));
  else if (job.function != no_function)
    job.y.set(at.z, unary(job.function, job.a.number(at.x)));
  else
    job.y.set_word(at.z, job.a.word(at.x));
}
