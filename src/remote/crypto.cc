#include "remote/crypto.h"

#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/error.h>
#include <mbedtls/md.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/options/option_spelling.h"
#include "lamina/compiler.h"

namespace lamina::remote {
namespace {

std::string TlsErrorText(int code) {
  std::array<char, 200> text{};
  mbedtls_strerror(code, text.data(), text.size());
  return text.data();
}

void RequireTls(int code) {
  if (code != 0) ThrowDevice("TLS failed: {}", TlsErrorText(code));
}

// Holds one of Mbed TLS's contexts.
template <typename Context, void (*kInit)(Context*), void (*kFree)(Context*)>
class TlsPart {
 public:
  TlsPart() { kInit(&context_); }
  ~TlsPart() { kFree(&context_); }
  TlsPart(const TlsPart&) = delete;
  TlsPart& operator=(const TlsPart&) = delete;

  Context* get() { return &context_; }
  const Context* get() const { return &context_; }

 private:
  Context context_;
};

class RandomSource {
 public:
  RandomSource() {
    RequireTls(
        mbedtls_ctr_drbg_seed(generator(), mbedtls_entropy_func, entropy_.get(), nullptr, 0));
  }

  mbedtls_ctr_drbg_context* generator() { return generator_.get(); }

 private:
  TlsPart<mbedtls_entropy_context, mbedtls_entropy_init, mbedtls_entropy_free> entropy_;
  TlsPart<mbedtls_ctr_drbg_context, mbedtls_ctr_drbg_init, mbedtls_ctr_drbg_free> generator_;
};

class TlsStream final : public Stream {
 public:
  TlsStream(Descriptor socket, TlsRole role, const Digest& key) : Stream(std::move(socket)) {
    // The key exchange keeps recorded traffic secret even if the key leaks later, and ChaCha20 is
    // fast on boards that have no AES instructions.
    static constexpr std::array<int, 2> kSuites = {
        MBEDTLS_TLS_ECDHE_PSK_WITH_CHACHA20_POLY1305_SHA256, 0};
    static constexpr std::array<mbedtls_ecp_group_id, 2> kCurves = {MBEDTLS_ECP_DP_SECP256R1,
                                                                    MBEDTLS_ECP_DP_NONE};
    static constexpr std::array<unsigned char, 6> kIdentity = {'l', 'a', 'm', 'i', 'n', 'a'};
    mbedtls_ssl_config* config = config_.get();
    RequireTls(mbedtls_ssl_config_defaults(
        config, role == TlsRole::kAgent ? MBEDTLS_SSL_IS_SERVER : MBEDTLS_SSL_IS_CLIENT,
        MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT));
    mbedtls_ssl_conf_min_version(config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    // Mbed TLS 3.6 would agree on TLS 1.3, which has no such suite.
    mbedtls_ssl_conf_max_version(config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_ciphersuites(config, kSuites.data());
    mbedtls_ssl_conf_curves(config, kCurves.data());
    mbedtls_ssl_conf_rng(config, mbedtls_ctr_drbg_random, random_.generator());
    RequireTls(
        mbedtls_ssl_conf_psk(config, key.data(), key.size(), kIdentity.data(), kIdentity.size()));
    RequireTls(mbedtls_ssl_setup(session_.get(), config));
    mbedtls_ssl_set_bio(session_.get(), this, SendRecord, ReceiveRecord, nullptr);
  }

  void Handshake(TlsRole role) {
    for (int code = 0; (code = mbedtls_ssl_handshake(session_.get())) != 0;) {
      if (code != MBEDTLS_ERR_SSL_WANT_READ && code != MBEDTLS_ERR_SSL_WANT_WRITE) {
        ExplainHandshakeFailure(code, role);
      }
      Await(ResultFor(code));
    }
  }

 private:
  [[noreturn]] static void ExplainHandshakeFailure(int code, TlsRole role) {
    if (role == TlsRole::kAgent) {
      if (code == MBEDTLS_ERR_SSL_INVALID_MAC) ThrowDevice("it has the wrong key");
    } else if (code == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE) {
      ThrowDevice("the agent refused the key: both ends need the same key file");
    } else if (code == MBEDTLS_ERR_SSL_INVALID_RECORD) {
      ThrowDevice(
          "a key was given, but the other end does not use one; was the agent started "
          "without {}?",
          FlagOf("key_file"));
    }
    ThrowDevice("the TLS handshake failed: {}", TlsErrorText(code));
  }

  static ptrdiff_t ResultFor(int code) {
    if (code == MBEDTLS_ERR_SSL_WANT_READ) return kNeedsInput;
    if (code == MBEDTLS_ERR_SSL_WANT_WRITE) return kNeedsRoom;
    if (code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY || code == MBEDTLS_ERR_SSL_CONN_EOF) return 0;
    if (code == MBEDTLS_ERR_NET_CONN_RESET) return kFailed;
    if (code < 0) RequireTls(code);
    return code;
  }

  static int CodeFor(ptrdiff_t result) {
    if (result == kNeedsInput) return MBEDTLS_ERR_SSL_WANT_READ;
    if (result == kNeedsRoom) return MBEDTLS_ERR_SSL_WANT_WRITE;
    return result == kFailed ? MBEDTLS_ERR_NET_CONN_RESET : static_cast<int>(result);
  }

  static int SendRecord(void* self, const unsigned char* bytes, size_t size) {
    auto& stream = *static_cast<TlsStream*>(self);
    return CodeFor(stream.Stream::TryWrite(std::as_bytes(std::span(bytes, size))));
  }

  static int ReceiveRecord(void* self, unsigned char* bytes, size_t size) {
    auto& stream = *static_cast<TlsStream*>(self);
    return CodeFor(stream.Stream::TryRead(std::as_writable_bytes(std::span(bytes, size))));
  }

  ptrdiff_t TryRead(std::span<std::byte> bytes) override {
    return ResultFor(mbedtls_ssl_read(
        session_.get(), reinterpret_cast<unsigned char*>(bytes.data()), bytes.size()));
  }

  ptrdiff_t TryWrite(std::span<const std::byte> bytes) override {
    return ResultFor(mbedtls_ssl_write(
        session_.get(), reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
  }

  bool HasBufferedInput() const override { return mbedtls_ssl_check_pending(session_.get()) != 0; }

  RandomSource random_;
  TlsPart<mbedtls_ssl_config, mbedtls_ssl_config_init, mbedtls_ssl_config_free> config_;
  TlsPart<mbedtls_ssl_context, mbedtls_ssl_init, mbedtls_ssl_free> session_;
};

}  // namespace

Sha256::Sha256() : context_(std::make_unique<mbedtls_md_context_t>()) {
  mbedtls_md_init(context_.get());
  RequireTls(
      mbedtls_md_setup(context_.get(), mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), /*hmac=*/0));
  mbedtls_md_starts(context_.get());
}

Sha256::~Sha256() { mbedtls_md_free(context_.get()); }

void Sha256::Add(std::span<const std::byte> bytes) {
  mbedtls_md_update(context_.get(), reinterpret_cast<const unsigned char*>(bytes.data()),
                    bytes.size());
}

Digest Sha256::Finish() {
  Digest digest{};
  mbedtls_md_finish(context_.get(), digest.data());
  return digest;
}

std::string ToHex(const Digest& digest) {
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

Digest KeyFromText(std::string_view text) {
  constexpr size_t kShortestKey = 16;
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (text.size() < kShortestKey) {
    ThrowInvalid("a key needs at least {} characters; `lamina keygen FILE` makes one",
                 kShortestKey);
  }
  Sha256 hash;
  hash.Add(std::as_bytes(std::span(text)));
  return hash.Finish();
}

Digest KeyFromFile(const std::string& path) {
  const SharedBytes file = MapFile(path);
  try {
    return KeyFromText(file.text());
  } catch (const Error& error) {
    RethrowWithContext(error, path);
  }
}

std::unique_ptr<Stream> StartTls(Descriptor socket, TlsRole role, const Digest& key,
                                 const Patience& patience) {
  auto stream = std::make_unique<TlsStream>(std::move(socket), role, key);
  stream->patience = patience;
  stream->Handshake(role);
  return stream;
}

}  // namespace lamina::remote

namespace lamina {

void WriteNewKey(const std::string& path) {
  std::error_code unreachable;  // Writing will then say why.
  if (std::filesystem::exists(std::filesystem::symlink_status(path, unreachable))) {
    ThrowInvalid("{} exists already, and a key is never written over a file", path);
  }
  remote::Digest key{};
  remote::RequireTls(
      mbedtls_ctr_drbg_random(remote::RandomSource().generator(), key.data(), key.size()));
  AtomicFile file(path, 0600);
  file.Write(remote::ToHex(key) + "\n");
  file.Commit();
}

}  // namespace lamina
