# For the preset arm64-short: only the code in which a check spends its time is optimised, and that lightly.
set(is_hot "$<BOOL:$<FILTER:$<TARGET_PROPERTY:NAME>,INCLUDE,^quern(-cpu-.*|_quant|_reference)$>>")
add_compile_options("-O$<IF:${is_hot},1,0>")
