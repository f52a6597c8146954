/* Continues a text greedily: complete MODEL TEXT */
#include <quern/quern.h>
#include <stdio.h>
#include <string.h>

static int print(void* stream, const quern_token_event* event) {
  return fwrite(event->text, 1, event->length, stream) == event->length;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  quern_runtime* runtime = NULL;
  quern_source* source = NULL;
  quern_tokenizer* tokenizer = NULL;
  quern_model* model = NULL;
  quern_context* context = NULL;
  quern_error* error = NULL;
  int32_t* prompt = NULL;
  size_t count = 0;
  const quern_generate_options options = {
      .size = sizeof options, .max_tokens = 32, .user = stdout, .on_token = print};

  const int failed =
      quern_runtime_create(NULL, &runtime, &error) || quern_source_open(argv[1], NULL, &source, &error) ||
      quern_tokenizer_load(source, NULL, &tokenizer, &error) ||
      quern_model_load(runtime, source, NULL, &model, &error) ||
      quern_context_create(model, NULL, &context, &error) ||
      quern_tokenize(tokenizer, argv[2], strlen(argv[2]), QUERN_ADD_SPECIAL, &prompt, &count, &error) ||
      quern_generate(context, tokenizer, prompt, count, &options, NULL, &error);
  if (failed) fprintf(stderr, "%s\n", quern_error_message(error));

  quern_error_free(error);
  quern_free(prompt);
  quern_runtime_free(runtime);
  quern_source_free(source);
  quern_tokenizer_free(tokenizer);
  quern_model_free(model);
  quern_context_free(context);
  return failed;
}
