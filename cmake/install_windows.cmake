# A cross build's installation gets the DLLs that it needs, and the licences of all that it holds. A native build uses
# those of its machine.
if(NOT CMAKE_CROSSCOMPILING)
  return()
endif()

block()
  file(GLOB dlls ${QUERN_WINDOWS_LIBRARIES}/bin/*.dll)
  list(FILTER dlls EXCLUDE REGEX syn123) # which comes with mpg123
  install(FILES ${dlls} TYPE BIN)
  file(COPY ${dlls} DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}) # the program runs there too

  set(licences ${CMAKE_INSTALL_DOCDIR}/licences)
  file(GLOB terms ${quern_outside_sources}/*/debian/copyright)
  foreach(package gcc-mingw-w64-base libcli11-dev libstb-dev libvulkan-dev libz-mingw-w64-dev mingw-w64-common
                  nlohmann-json3-dev)
    list(APPEND terms /usr/share/doc/${package}/copyright)
  endforeach()
  foreach(file IN LISTS terms)
    string(REGEX REPLACE "(/debian)?/copyright$" "" folder ${file})
    cmake_path(GET folder FILENAME package)
    # Debian gives only the names of common licences.
    file(READ ${file} text)
    string(REGEX MATCHALL "/usr/share/common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" named "${text}")
    foreach(path IN LISTS file named)
      file(REAL_PATH ${path} real)
      install(FILES ${real} DESTINATION ${licences}/${package} OPTIONAL)
    endforeach()
  endforeach()
endblock()
