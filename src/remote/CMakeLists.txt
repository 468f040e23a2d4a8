# Mbed TLS is linked statically, so that an agent can be copied to a device that does not have it.
lamina_header_library(mbedtls mbedtls ssl.h libmbedtls-dev)
set(archives)
foreach(part mbedtls mbedx509 mbedcrypto)
  find_library(LAMINA_${part}_LIBRARY NAMES lib${part}.a ${part})
  if(NOT LAMINA_${part}_LIBRARY)
    message(FATAL_ERROR "lib${part}.a for ${CMAKE_SYSTEM_PROCESSOR} is missing. Install "
                        "libmbedtls-dev, or add a build of Mbed TLS 2.28 to CMAKE_PREFIX_PATH.")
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

add_executable(lamina-agent agent/main.cc)
target_link_libraries(lamina-agent PRIVATE lamina_remote)
