// A causal convolution of up to four taps. A thread has one channel.
#include "recurrence.slang"

struct Job {
  Recurrence run;
  uint channels, taps, function;
  Operand<0> filter;
}
JOB(Job);

// Fewer taps are the last of the four.
uint place(uint slot, uint i, uint channel) {
  return job.run.first_state + (slot * (job.taps - 1) + i + job.taps - 5) * job.channels + channel;
}

KERNEL void main(uint3 id: SV_GroupID, uint thread: SV_GroupIndex) {
  uint channel;
  if (!find_item(job.run.grid, { 0, job.channels }, id, thread, channel))
    return;
  let used = uint4(0, 1, 2, 3) + job.taps >= 4;
  float4 weights = 0, past = 0;
  UNROLLED(i, 4, 4) {
    if (used[i])
      weights[i] = job.filter.number((i + job.taps - 4) * job.channels + channel);
  }
  for (uint token = job.run.tokens.first; token < job.run.tokens.end(); ++token) {
    if (job.run.loads(token)) {
      let source = job.run.sources.word(token);
      past = 0;
      UNROLLED(i, 3, 3) {
        if (used[i] && int(source) >= 0)
          past[i + 1] = job.run.y.number(place(source, i + 1, channel));
      }
    }
    past = select(used, float4(past.yzw, job.run.x.number(token * job.channels + channel)), float4(0));
    let sum = dot(past, weights);
    job.run.y.set((token - job.run.tokens.first) * job.channels + channel,
                  job.function == 0 ? sum * sigmoid(sum) : sum);
    if (!job.run.stores(token))
      continue;
    UNROLLED(i, 3, 3) {
      if (used[i])
        job.run.y.set(place(job.run.targets.word(token), i + 1, channel), past[i + 1]);
    }
  }
}
