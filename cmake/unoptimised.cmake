# For the preset arm64-short: only the code in which a check spends its time is optimised, which halves the build.
set(is_hot "$<BOOL:$<FILTER:$<TARGET_PROPERTY:NAME>,INCLUDE,^quern(-cpu-.*|_quant|_reference)$>>")
add_compile_options("$<$<NOT:${is_hot}>:-O0>")
