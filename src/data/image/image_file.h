#pragma once

// The structure of PNG and JPEG files, as far as the decoder does not tell or check it.

#include <string_view>

namespace lamina {

bool LooksLikeImage(std::string_view contents);

// Throws for a file that is cut short or damaged. Gives its EXIF orientation, from 1 to 8.
int CheckImageFile(std::string_view contents);

}  // namespace lamina
