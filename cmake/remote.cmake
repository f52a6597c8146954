# The plugins that reach other machines, each where its library is installed. They share all but the transport.
add_custom_target(quern_generated) # the sources that the linter needs
if(WIN32)
  message(STATUS "The plugins for workers are not built: they are not ported to Windows")
  return()
endif()
find_program(QUERN_PROTOC protoc)
find_program(QUERN_GRPC_GENERATOR grpc_cpp_plugin)
pkg_check_modules(protobuf QUIET IMPORTED_TARGET protobuf-lite)
pkg_check_modules(grpc QUIET IMPORTED_TARGET grpc++)
pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
if(NOT QUERN_PROTOC OR NOT protobuf_FOUND)
  message(STATUS "The plugins for workers are not built: there is no Protocol Buffers")
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
# quern_messages(TARGET FILE OUTPUT... [FLAGS flag...]), with paths from src.
function(quern_messages target file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" FLAGS)
  list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND ${generated}/ OUTPUT_VARIABLE outputs)
  add_custom_command(OUTPUT ${outputs} DEPENDS src/${file} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
    COMMAND ${QUERN_PROTOC} -I${PROJECT_SOURCE_DIR}/src --cpp_out=${generated} ${arg_FLAGS} ${file})
  add_library(${target} STATIC ${outputs})
  target_include_directories(${target} SYSTEM PUBLIC ${generated})
  target_compile_options(${target} PRIVATE -w -O1)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF QUERN_PLAIN ON)
  add_custom_target(${target}_sources DEPENDS ${outputs})
  add_dependencies(${target} ${target}_sources)
  add_dependencies(quern_generated ${target}_sources)
endfunction()

quern_messages(quern_remote_messages backends/remote/messages.proto
               backends/remote/messages.pb.cc backends/remote/messages.pb.h)
target_link_libraries(quern_remote_messages PUBLIC PkgConfig::protobuf)
quern_layer(backends/remote USES kit LIBRARIES quern_remote_messages OpenSSL::Crypto)

# quern_transport(NAME FOLDER library...). Their libraries' threads do not survive being unloaded.
function(quern_transport name folder)
  file(GLOB sources CONFIGURE_DEPENDS src/backends/remote/${folder}/*.cpp)
  quern_plugin(${name} ${sources})
  target_link_libraries(quern-${name} PRIVATE quern_remote ${ARGN})
  if(NOT APPLE) # which never unloads a library that has thread-local variables
    target_link_options(quern-${name} PRIVATE LINKER:-z,nodelete)
  endif()
  target_compile_options(quern-${name} PRIVATE -O1)
endfunction()

if(grpc_FOUND AND QUERN_GRPC_GENERATOR)
  quern_messages(quern_grpc_service backends/remote/grpc/service.proto
                 backends/remote/grpc/service.grpc.pb.cc backends/remote/grpc/service.grpc.pb.h
                 FLAGS --grpc_out=${generated} --plugin=protoc-gen-grpc=${QUERN_GRPC_GENERATOR})
  target_link_libraries(quern_grpc_service PUBLIC quern_remote_messages PkgConfig::grpc)
  target_compile_definitions(quern_grpc_service PUBLIC GRPC_USE_PROTO_LITE)
  quern_transport(remote grpc quern_grpc_service)
  # gRPC's and Abseil's headers change their layouts under a sanitizer, and their libraries would not match.
  set_target_properties(quern-remote PROPERTIES QUERN_PLAIN ON)
else()
  message(STATUS "The plugin for remote workers is not built: there is no gRPC")
endif()

if(mpi_FOUND)
  quern_transport(mpi mpi PkgConfig::mpi)
  target_compile_definitions(quern-mpi PRIVATE OMPI_SKIP_MPICXX)
else()
  message(STATUS "The plugin for clusters is not built: there is no Open MPI")
endif()
