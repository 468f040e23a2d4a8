# utf8proc is linked statically, so that the command and the wheel need no shared library for it.
find_path(LAMINA_utf8proc_INCLUDE utf8proc.h)
find_library(LAMINA_utf8proc_LIBRARY libutf8proc.a)
if(NOT LAMINA_utf8proc_INCLUDE OR NOT LAMINA_utf8proc_LIBRARY)
  message(FATAL_ERROR "libutf8proc.a is missing. Install libutf8proc-dev, or run `make setup`.")
endif()
add_library(deps::utf8proc INTERFACE IMPORTED GLOBAL)
target_include_directories(deps::utf8proc INTERFACE ${LAMINA_utf8proc_INCLUDE})
target_link_libraries(deps::utf8proc INTERFACE ${LAMINA_utf8proc_LIBRARY})

lamina_library(text DEPENDS base USES deps::json deps::utfcpp deps::utf8proc)
