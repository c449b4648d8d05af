// hiredis connects, and writes and parses the protocol. The bytes pass through an OpenSSL BIO in between, for three
// things that hiredis's own loop lacks: one deadline for a whole exchange, a limit on a reply's size, and TLS that
// checks the host's name.

#include "remote/client.hpp"

#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "kjit/version.h"

namespace kjit::remote {
namespace {

using namespace std::string_literals;

template <class T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;

std::chrono::milliseconds time_left(Deadline deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now());
  if (left.count() <= 0) throw std::runtime_error("no answer within KJIT_REMOTE_TIMEOUT");
  return left;
}

[[noreturn]] void fail_in_openssl(const std::string& what) {
  const unsigned long code = ERR_get_error();
  const char* reason = ERR_reason_error_string(code);
  const std::string why = ERR_SYSTEM_ERROR(code) ? std::generic_category().message(ERR_GET_REASON(code))
                                                 : (reason != nullptr ? reason : "unknown reason");
  throw std::runtime_error(what + ": " + why);
}

Owned<SSL_CTX, SSL_CTX_free> tls_settings(const Address& address) {
  Owned<SSL_CTX, SSL_CTX_free> settings(SSL_CTX_new(TLS_client_method()));
  SSL_CTX* tls = settings.get();
  if (tls == nullptr) fail_in_openssl("cannot start TLS");
  SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
  SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_default_passwd_cb(tls, [](char*, int, int, void*) { return 0; });  // Or it would prompt on the terminal.

  const std::string& authorities = address.ca_file;
  if (authorities.empty()) {
    SSL_CTX_set_default_verify_paths(tls);
  } else if (SSL_CTX_load_verify_file(tls, authorities.c_str()) != 1) {
    fail_in_openssl("cannot use cacert " + authorities);
  }
  if (address.certificate_file.empty()) return settings;
  if (SSL_CTX_use_certificate_chain_file(tls, address.certificate_file.c_str()) != 1) {
    fail_in_openssl("cannot use cert " + address.certificate_file);
  }
  if (SSL_CTX_use_PrivateKey_file(tls, address.private_key_file.c_str(), SSL_FILETYPE_PEM) != 1) {
    fail_in_openssl("cannot use key " + address.private_key_file);
  }
  return settings;
}

/// hiredis would allocate for a list of any length that a server announces, before a byte of it has come.
redisReplyObjectFunctions* with_short_flat_lists(const redisReader& reader) {
  static const redisReplyObjectFunctions usual = *reader.fn;
  static redisReplyObjectFunctions guarded = [] {
    redisReplyObjectFunctions functions = usual;
    functions.createArray = [](const redisReadTask* task, auto items) -> void* {
      const bool is_sane = task->parent == nullptr && static_cast<std::uint64_t>(items) <= kMostReplyItems;
      return is_sane ? usual.createArray(task, items) : nullptr;
    };
    return functions;
  }();
  return &guarded;
}

std::string text_of(const redisReply& reply) { return reply.str != nullptr ? std::string(reply.str, reply.len) : ""; }

Reply to_reply(const redisReply& reply) {
  switch (reply.type) {
    case REDIS_REPLY_NIL:
      return {};
    case REDIS_REPLY_INTEGER:
      return {.kind = Reply::Kind::kInteger, .integer = reply.integer};
    case REDIS_REPLY_ERROR:
      return {.kind = Reply::Kind::kError, .text = text_of(reply)};
    case REDIS_REPLY_ARRAY: {
      Reply list{.kind = Reply::Kind::kList};
      for (std::size_t index = 0; index < reply.elements; ++index) list.items.push_back(text_of(*reply.element[index]));
      return list;
    }
    default:
      return {.kind = Reply::Kind::kText, .text = text_of(reply)};
  }
}

std::string encode(const std::vector<std::string>& command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* bytes = nullptr;
  const auto size = redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const Owned<char, redisFreeCommand> owner(bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

class RedisConnection final : public Connection {
 public:
  RedisConnection(const Address& address, Deadline deadline) {
    const auto left = time_left(deadline).count();
    context_.reset(redisConnectWithTimeout(address.host.c_str(), address.port, {left / 1000, left % 1000 * 1000}));
    if (!context_) throw std::bad_alloc();
    if (context_->err != 0) throw std::runtime_error("cannot connect: "s + context_->errstr);
    time_left(deadline);  // After a name lookup that outlasted it, exit may be tearing OpenSSL down.
    context_->reader->fn = with_short_flat_lists(*context_->reader);
    fcntl(context_->fd, F_SETFD, FD_CLOEXEC);
    fcntl(context_->fd, F_SETFL, O_NONBLOCK);
    stream_.reset(BIO_new_socket(context_->fd, BIO_NOCLOSE));
    if (!stream_) throw std::bad_alloc();
    if (address.tls) start_tls(address);
  }

  /// Closing alone would leave it open for as long as a forked child has a copy.
  ~RedisConnection() override { shutdown(context_->fd, SHUT_RDWR); }

  std::vector<Reply> exchange(const Commands& commands, Deadline deadline) override {
    std::string request;
    for (const std::vector<std::string>& command : commands) request += encode(command);
    for (std::string_view rest = request; !rest.empty();) {
      rest.remove_prefix(transfer(BIO_write, rest.data(), rest.size(), deadline));
    }

    std::vector<Reply> replies;
    std::array<char, kChunkBytes> chunk;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::size_t total = 0; replies.size() < commands.size();) {
      if (const Owned<redisReply, freeReplyObject> reply = parsed_reply()) {
        replies.push_back(to_reply(*reply));
        continue;
      }
      const std::size_t size = transfer(BIO_read, chunk.data(), chunk.size(), deadline);
      total += size;
      if (total > kMostReplyBytes) {
        throw std::length_error("the reply is larger than " + std::to_string(kMostReplyBytes >> 20U) + " MiB");
      }
      redisReaderFeed(context_->reader, chunk.data(), size);
    }
    return replies;
  }

 private:
  static constexpr std::size_t kChunkBytes = std::size_t{1} << 16U;

  /// The handshake follows with the first write.
  void start_tls(const Address& address) {
    BIO* filter = BIO_new_ssl(tls_settings(address).get(), 1);
    if (filter == nullptr) fail_in_openssl("cannot start TLS");
    stream_.reset(BIO_push(filter, stream_.release()));
    BIO_get_ssl(filter, &session_);
    const char* host = address.host.c_str();
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session_), host) == 1) return;
    if (SSL_set1_host(session_, host) != 1 || SSL_set_tlsext_host_name(session_, host) != 1) {
      fail_in_openssl("cannot start TLS");
    }
  }

  /// Null until a whole one has come.
  Owned<redisReply, freeReplyObject> parsed_reply() {
    void* reply = nullptr;
    if (redisReaderGetReply(context_->reader, &reply) != REDIS_OK) {
      throw std::runtime_error("the answer is not one that a Redis server would give");
    }
    return Owned<redisReply, freeReplyObject>(static_cast<redisReply*>(reply));
  }

  /// Reads or writes at least one byte, and says how many.
  std::size_t transfer(auto* move, auto* bytes, std::size_t size, Deadline deadline) {
    while (true) {
      const std::chrono::milliseconds left = time_left(deadline);
      ERR_clear_error();
      const int moved = move(stream_.get(), bytes, static_cast<int>(std::min(size, kChunkBytes)));
      if (moved > 0) return static_cast<std::size_t>(moved);
      if (BIO_should_retry(stream_.get()) == 0) fail_in_transfer();
      pollfd wanted{context_->fd, BIO_should_read(stream_.get()) != 0 ? short{POLLIN} : short{POLLOUT}, 0};
      poll(&wanted, 1, static_cast<int>(left.count()));
    }
  }

  [[noreturn]] void fail_in_transfer() const {
    if (const long verdict = session_ != nullptr ? SSL_get_verify_result(session_) : X509_V_OK; verdict != X509_V_OK) {
      throw std::runtime_error("its certificate is refused: "s + X509_verify_cert_error_string(verdict));
    }
    if (ERR_peek_error() != 0) fail_in_openssl("TLS failed");
    throw std::runtime_error("the server closed the connection");
  }

  Owned<redisContext, redisFree> context_;
  Owned<BIO, BIO_free_all> stream_;
  SSL* session_ = nullptr;  ///< Part of the stream.
};

class RedisClient final : public Client {
 public:
  std::unique_ptr<Connection> connect(const Address& address, Deadline deadline) const override {
    return std::make_unique<RedisConnection>(address, deadline);
  }

  std::string mac(std::string_view key, std::string_view bytes) const override {
    std::array<unsigned char, EVP_MAX_MD_SIZE> code{};
    unsigned size = 0;
    if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), code.data(), &size) == nullptr) {
      fail_in_openssl("cannot compute a MAC");
    }
    return {code.begin(), code.begin() + size};
  }

  bool is_mac(std::string_view claimed, std::string_view key, std::string_view bytes) const override {
    const std::string right = mac(key, bytes);
    return claimed.size() == right.size() && CRYPTO_memcmp(claimed.data(), right.data(), right.size()) == 0;
  }

  std::string libraries() const override {
    return "hiredis " + std::to_string(HIREDIS_MAJOR) + "." + std::to_string(HIREDIS_MINOR) + " and OpenSSL " +
           OpenSSL_version(OPENSSL_VERSION_STRING);
  }
};

}  // namespace
}  // namespace kjit::remote

const kjit::remote::Client* kjit_redis_client(const char* version) {
  // OpenSSL's exit handler must be registered before kjit's, so as to run after the last upload.
  OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, nullptr);
  static const auto* const client = new kjit::remote::RedisClient();  // Threads may use it during exit.
  return std::string_view(version) == KJIT_VERSION ? client : nullptr;
}
