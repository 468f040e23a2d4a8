lamina_static_library(utf8proc libutf8proc-dev utf8proc)
lamina_library(text DEPENDS base USES deps::json deps::utfcpp deps::utf8proc)
