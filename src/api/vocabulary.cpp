#include "api/vocabulary.h"

#include "api/task.h"

namespace quern::api {

Vocabulary vocabulary_of(const quern_source& source, const Reporter& reporter) {
  if (!source.no_tensors && task_of(*source.tensors()) == Task::image)
    require_task(*source.tensors(), Task::text);
  // An importer may have read the folder's tokenizer in its own way.
  if (source.is_folder && (source.no_tensors || !has_vocabulary(source.tensors()->metadata()))) {
    return vocabulary_from_folder(source.path);
  }
  const Metadata& metadata = source.tensors()->metadata();
  if (!has_vocabulary(metadata)) {
    fail(Code::not_found, "{} holds no tokenizer, so it takes token ids but no text", to_utf8(source.path));
  }
  return vocabulary_from_gguf(metadata, reporter);
}

}  // namespace quern::api
