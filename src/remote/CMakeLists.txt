# Mbed TLS is linked statically, so that an agent can be copied to a device that does not have it.
lamina_header_library(mbedtls mbedtls ssl.h libmbedtls-dev)
lamina_header_number(major ${LAMINA_mbedtls_INCLUDE}/mbedtls MBEDTLS_VERSION_MAJOR version.h build_info.h)
if(major GREATER 3)
  message(FATAL_ERROR "Mbed TLS ${major} has dropped calls that Lamina makes. Add a build of "
                      "version 2.28 or 3.6 to CMAKE_PREFIX_PATH.")
endif()
set(archives)
foreach(part mbedtls mbedx509 mbedcrypto)
  find_library(LAMINA_${part}_LIBRARY NAMES lib${part}.a ${part})
  if(NOT LAMINA_${part}_LIBRARY)
    message(FATAL_ERROR "lib${part}.a for ${CMAKE_SYSTEM_PROCESSOR} is missing. Install "
                        "libmbedtls-dev, or add a build of Mbed TLS 2.28 or 3.6 to CMAKE_PREFIX_PATH.")
  endif()
  list(APPEND archives ${LAMINA_${part}_LIBRARY})
endforeach()
target_link_libraries(deps::mbedtls INTERFACE ${archives})

# Without the host half there is no use for the client.
set(left_out "/agent/main\\.cc$")
if(NOT LAMINA_HOST)
  string(APPEND left_out "|/remote/client/")
endif()
lamina_library(remote DEPENDS platform base kernels program session USES deps::flatbuffers deps::mbedtls EXCLUDE ${left_out})

set(agents lamina-agent)
add_executable(lamina-agent agent/main.cc)
target_link_libraries(lamina-agent PRIVATE lamina_remote)

# ssh:// falls back on this one where a device's C library is older than this machine's. It cannot
# load a GPU driver, and the linker's warnings about that are of no use.
if(LAMINA_HOST AND NOT LAMINA_SANITIZE)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static LAMINA_LINKS_STATICALLY)
  check_linker_flag(CXX -Wl,--no-warnings LAMINA_LINKS_QUIETLY)
  if(LAMINA_LINKS_STATICALLY)
    add_executable(lamina-agent-static agent/main.cc)
    target_link_libraries(lamina-agent-static PRIVATE lamina_remote)
    target_link_options(lamina-agent-static PRIVATE -static -s
                        $<$<BOOL:${LAMINA_LINKS_QUIETLY}>:-Wl,--no-warnings>)
    add_dependencies(lamina-agent lamina-agent-static)
    list(APPEND agents lamina-agent-static)
  endif()
endif()
set(lamina_agents ${agents} PARENT_SCOPE)
