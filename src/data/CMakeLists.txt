lamina_header_library(stb stb stb_image.h libstb-dev)
lamina_header_library(minizip minizip unzip.h libminizip-dev)
lamina_header_library(speex speex speex_resampler.h libspeexdsp-dev)
lamina_static_library(minizip libminizip-dev minizip)
lamina_static_library(zlib zlib1g-dev z)
lamina_static_library(speex libspeexdsp-dev speexdsp)

lamina_library(data DEPENDS platform base session text import
               USES deps::stb deps::minizip deps::zlib deps::speex)
# Debian's libz.a can go into a shared library only if that does not export it.
target_link_options(lamina_data INTERFACE -Wl,--exclude-libs,libz.a)
# stb's static functions and macros stay in this one file.
set_source_files_properties(image/pixels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS -Wno-unused-function)
