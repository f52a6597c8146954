# The programs of tests/fuzz, which the presets `fuzz` and `fuzz-short` build.

# quern_fuzzer(NAME library...)
function(quern_fuzzer name)
  add_executable(${name}_fuzzer tests/fuzz/${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE fuzz_harness ${ARGN})
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

function(quern_fuzzers)
  add_custom_target(fuzzers)
  add_library(fuzz_harness OBJECT tests/fuzz/harness.cpp)
  target_link_libraries(fuzz_harness PUBLIC quern_base)
  target_link_options(fuzz_harness INTERFACE -fsanitize=fuzzer
                      LINKER:--wrap=mmap,--wrap=munmap,--wrap=madvise)
  add_library(json_mutator OBJECT tests/fuzz/json_mutator.cpp)
  target_compile_options(json_mutator PRIVATE -fno-sanitize=all)

  quern_fuzzer(gguf quern_text)
  quern_fuzzer(safetensors quern_formats json_mutator)
  quern_fuzzer(tokenizer quern_text json_mutator)
  quern_fuzzer(template quern_chat)
  quern_fuzzer(schema quern_grammar json_mutator)
  quern_fuzzer(graph quern_ir)
  quern_fuzzer(whisper_bin quern_import quern_models)
  quern_fuzzer(audio quern_audio)
  quern_fuzzer(exif)
  target_sources(exif_fuzzer PRIVATE src/image/orientation.cpp) # without the layer's decoders
  add_executable(graph_seeds tests/fuzz/graph_seeds.cpp)
  target_link_libraries(graph_seeds PRIVATE quern_ir)
  target_compile_options(graph_seeds PRIVATE -O0 -fno-sanitize=all)
  add_dependencies(graph_fuzzer graph_seeds)
endfunction()

if(QUERN_SANITIZE MATCHES fuzzer)
  quern_fuzzers()
elseif(QUERN_BUILD_TESTS)
  # Never built: it gives the linter each file's flags.
  file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.cpp)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz_sources PRIVATE quern_base)
  set_target_properties(fuzz_sources PROPERTIES UNITY_BUILD OFF) # they are parts of different programs
endif()
