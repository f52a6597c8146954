#include <gtest/gtest.h>

#include <cmath>

#include "generation/generation.h"

namespace quern {
namespace {

TEST(PromptStep, TakesASecondOrUpToTwoToStayEfficient) {
  EXPECT_EQ(prompt_step_tokens(400), 384);
  EXPECT_EQ(prompt_step_tokens(100), 128);
  EXPECT_EQ(prompt_step_tokens(64), 128);
  EXPECT_EQ(prompt_step_tokens(40), 64);
  EXPECT_EQ(prompt_step_tokens(0.5), 32);
  EXPECT_GT(prompt_step_tokens(INFINITY), 512);
}

}  // namespace
}  // namespace quern
