# One plugin for each instruction set that the target may have.
function(quern_cpu_variant variant)
  quern_plugin(cpu-${variant})
  quern_cpu_kernels(quern-cpu-${variant} ${variant} ${ARGN})
  set(runs_here ON)
  if(ARGN AND EXISTS /proc/cpuinfo)
    list(GET ARGN -1 rarest)
    string(REGEX REPLACE "^-m(.*)" " \\1" rarest ${rarest})
    string(REPLACE vnni _vnni rarest ${rarest})
    file(STRINGS /proc/cpuinfo runs_here REGEX ${rarest} LIMIT_COUNT 1)
  elseif(ARGN)
    set(runs_here OFF)
  endif()
  if(NOT runs_here)
    set_property(GLOBAL APPEND PROPERTY QUERN_FOREIGN_VARIANTS ${variant})
  endif()
  # The sanitizers would never see a variant that this processor cannot run. Two others touch the same memory as
  # their neighbours do.
  if(QUERN_SANITIZE AND runs_here AND NOT variant MATCHES "avxvnni|avx512bw")
    set(is_watched ON)
  endif()
  if(is_watched AND QUERN_SANITIZE MATCHES address)
    target_compile_options(quern-cpu-${variant} PRIVATE -O1) # or vectors stay in memory, and tests take minutes
  elseif(NOT is_watched AND NOT QUERN_UNITY_ALWAYS)
    # What a compiler inlines depends on the size of the file, and these were tuned one by one.
    set_target_properties(quern-cpu-${variant} PROPERTIES UNITY_BUILD OFF QUERN_PLAIN ON)
  endif()
endfunction()

# base/processor.cpp holds what each variant needs of a processor.
quern_cpu_variant(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  quern_cpu_variant(avx2 ${avx2})
  quern_cpu_variant(avxvnni ${avx2} -mavxvnni)
  set(avx512bw ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  quern_cpu_variant(avx512bw ${avx512bw})
  quern_cpu_variant(avx512 ${avx512bw} -mavx512vnni)
endif()
