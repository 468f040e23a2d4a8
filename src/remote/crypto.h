#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "remote/stream.h"

struct mbedtls_md_context_t;

namespace lamina::remote {

using Digest = std::array<unsigned char, 32>;

class Sha256 {
 public:
  Sha256();
  ~Sha256();

  void Add(std::span<const std::byte> bytes);
  Digest Finish();

 private:
  std::unique_ptr<mbedtls_md_context_t> context_;
};

std::string ToHex(const Digest& digest);

// The TLS pre-shared key that a key file's text stands for. Space around the text is ignored.
Digest KeyFromText(std::string_view text);
Digest KeyFromFile(const std::string& path);

enum class TlsRole { kClient, kAgent };

// Encrypts a socket, once both ends have proved that they hold `key`.
std::unique_ptr<Stream> StartTls(Descriptor socket, TlsRole role, const Digest& key,
                                 const Patience& patience);

}  // namespace lamina::remote
