# With QUERN_BUNDLE, an installation on Linux gets its own copies of the libraries that it needs: see bundle.py.
option(QUERN_BUNDLE "Install the shared libraries that quern needs with it" OFF)

if(QUERN_BUNDLE AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(quern_bundles_elf ON)
  function(quern_renames_symbols result patchelf)
    execute_process(COMMAND ${patchelf} --help OUTPUT_VARIABLE help ERROR_VARIABLE help)
    if(NOT help MATCHES rename-dynamic-symbols)
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endfunction()
  find_program(QUERN_PATCHELF patchelf HINTS ${PROJECT_SOURCE_DIR}/build/patchelf/bin VALIDATOR quern_renames_symbols)
  if(NOT QUERN_PATCHELF)
    message(FATAL_ERROR "QUERN_BUNDLE needs patchelf 0.18 or later: pip install 'patchelf>=0.19', or run "
                        "scripts/install-conda patchelf patchelf=0.19")
  endif()
  find_program(QUERN_PYTHON python3 REQUIRED)
elseif(QUERN_BUNDLE AND NOT WIN32)
  message(WARNING "QUERN_BUNDLE copies no libraries on ${CMAKE_SYSTEM_NAME}: the installation needs this machine's")
endif()

# quern_bundle(COMPONENT file...): for installed files, with paths from the prefix. Call it after their install().
function(quern_bundle component)
  if(NOT quern_bundles_elf OR NOT ARGN)
    return()
  endif()
  # What the linker was given comes first. Those libraries' own needs lie beside them, or in the system's folders.
  get_cmake_property(found CACHE_VARIABLES)
  list(FILTER found INCLUDE REGEX "^(pkgcfg_lib_.*|.*_LIBRARY(_RELEASE)?|fmt_DIR|QUERN_WGPU)$")
  set(folders "")
  foreach(variable IN LISTS found)
    string(REGEX REPLACE "/(cmake/fmt|[^/]*)$" "" folder "${${variable}}")
    list(APPEND folders ${folder})
  endforeach()
  list(APPEND folders ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
  list(REMOVE_DUPLICATES folders)
  set(command ${QUERN_PYTHON} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/bundle.py --patchelf=${QUERN_PATCHELF} --nm=${CMAKE_NM}
              --sysroot=${CMAKE_SYSROOT} --into=${CMAKE_INSTALL_LIBDIR}/quern/bundled
              --licences=${CMAKE_INSTALL_DOCDIR}/licences --search ${folders} --files ${ARGN})
  list(JOIN command "]] [[" words)
  install(CODE "execute_process(COMMAND [[${words}]] \"--prefix=\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"
                                COMMAND_ERROR_IS_FATAL ANY)" COMPONENT ${component})
endfunction()
