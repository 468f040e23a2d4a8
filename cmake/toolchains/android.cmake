# An agent linked to Android's own C library, which it needs to load a phone's OpenCL driver.
# scripts/agent-android.sh builds it, and Mbed TLS for it.
if(NOT EXISTS "$ENV{ANDROID_NDK_HOME}/build/cmake/android.toolchain.cmake")
  message(FATAL_ERROR "Set ANDROID_NDK_HOME to the folder of the Android NDK, r26 or later.")
endif()
set(ANDROID_ABI arm64-v8a)
set(ANDROID_PLATFORM android-28)
set(ANDROID_STL c++_static)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY BOTH)
include("$ENV{ANDROID_NDK_HOME}/build/cmake/android.toolchain.cmake")
