#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string>
#include <string_view>
#include <type_traits>

#include "lamina/tensor.h"

// What crosses between Lamina and the interpreter: arrays, text, errors and signals.
namespace lamina::python {

namespace nb = nanobind;

// Lamina's errors become those of lamina.errors.
void ConnectToInterpreter();

// Runs pending signal handlers. True if one raised, as Ctrl-C's does; WithoutGil then raises that.
bool SignalHandlerRaised();

// Calls `work` while other Python threads run.
template <typename Work>
auto WithoutGil(const Work& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    WithoutGil([&] {
      work();
      return true;
    });
  } else {
    auto result = [&] {
      const nb::gil_scoped_release released;
      return work();
    }();
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return result;
  }
}

// Both share numbers, and keep their argument alive. Strings are copied, and are objects to NumPy.
Tensor TensorOfArray(nb::handle value);
nb::object ArrayOfTensor(const Tensor& tensor);

// Names come from models, which may hold any bytes.
nb::str DecodeText(std::string_view text);

// Paths and command-line words arrive as bytes, from os.fsencode. Throws if they hold a null.
std::string StringOfBytes(const nb::bytes& bytes);

}  // namespace lamina::python
