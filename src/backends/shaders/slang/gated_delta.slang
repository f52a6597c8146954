// The gated delta rule, for keys of up to 128. Eight threads share a column of a head's state, and each has
// four of every 32 rows.
#include "recurrence.slang"

struct Job {
  Recurrence run;
  uint heads, key_size, value_size, key_heads;
  float epsilon;
  Operand<0> scales;
  Operand<2> rates, strengths;
}
JOB(Job);

// Tokens take turns with the halves, so that the threads meet once for each.
groupshared float4 parts[2][128];
groupshared float more_parts[2][128];

float softplus(float x) {
  let small = quick_exp(-abs(x));
  let ratio = small / (2 + small);
  let square = ratio * ratio;
  // Twice artanh(ratio), since a driver's logarithm is too rough near 1.
  float series = 2.0 / 13;
  UNROLLED(i, 6, 6) series = series * square + 2 / float(11 - 2 * i);
  return max(x, 0) + series * ratio;
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint group;
  if (!job.run.grid.find(id, group))
    return;
  let head = group / divide_up(job.value_size, 16);
  let own = group % divide_up(job.value_size, 16) * 16 + thread / 8;
  let column = min(own, job.value_size - 1);
  let first_row = thread % 8 * 4;
  let rows = own == column ? int(job.key_size - first_row) : 0;
  let first_key = job.key_heads * job.key_size;
  let width = 2 * first_key + job.heads * job.value_size;
  let aligned = job.key_size % 4 == 0 && width % 4 == 0;
  let first_place = job.run.first_state + (head * job.value_size + column) * job.key_size + first_row;
  let slot_words = job.heads * job.value_size * job.key_size;
  let scale = job.scales.number(head);

  float4 memory[4] = {};
  for (uint token = job.run.tokens.first; token < job.run.tokens.end(); ++token) {
    if (job.run.loads(token)) {
      let source = job.run.sources.word(token);
      UNROLLED(i, 4, 4)
      memory[i] = job.run.y.four(first_place + source * slot_words + 32 * i,
                                 int(source) < 0 ? 0 : rows - int(32 * i), aligned);
    }
    // The result follows from sums over the old state.
    let start = token * width + head % job.key_heads * job.key_size + first_row;
    float4 keys[4];
    float4 sums = 0;
    float both = 0;
    UNROLLED(i, 4, 4) {
      let query = job.run.x.four(start + 32 * i, rows - int(32 * i), aligned);
      keys[i] = job.run.x.four(start + first_key + 32 * i, rows - int(32 * i), aligned);
      sums +=
          float4(dot(memory[i], keys[i]), dot(memory[i], query), dot(keys[i], keys[i]), dot(query, query));
      both += dot(keys[i], query);
    }
    let value = job.run.x.number(token * width + 2 * first_key + head * job.value_size + column);
    let strength = job.strengths.number(token * job.heads + head);
    let decay = exact_exp(scale * softplus(job.rates.number(token * job.heads + head)));
    parts[token % 2][thread] = sums;
    more_parts[token % 2][thread] = both;
    meet();
    sums = 0;
    both = 0;
    UNROLLED(i, 8, 8) {
      sums += parts[token % 2][thread / 8 * 8 + i];
      both += more_parts[token % 2][thread / 8 * 8 + i];
    }
    let key_factor = rsqrt(sums.z + job.epsilon);
    let change = (value - decay * key_factor * sums.x) * strength * key_factor;
    UNROLLED(i, 4, 4) memory[i] = memory[i] * decay + keys[i] * change;
    if (own == column && first_row == 0)
      job.run.y.set(((token - job.run.tokens.first) * job.heads + head) * job.value_size + column,
                    (decay * sums.y + both * change) * rsqrt((sums.w + job.epsilon) * float(job.key_size)));
    if (job.run.stores(token)) {
      let target = job.run.targets.word(token);
      UNROLLED(i, 4, 4)
      job.run.y.set_four(first_place + target * slot_words + 32 * i, memory[i], rows - int(32 * i), aligned);
    }
  }
}
