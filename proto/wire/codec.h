// How the fields of a message lie on the wire: in order, little-endian, without padding between
// them. Bytes, strings and vectors start with a 32-bit count.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "proto/base/bytes.h"

namespace gpurun::wire {

static_assert(std::endian::native == std::endian::little);

// Copied as it lies in memory. Not bool, of which the wire could hold an invalid value.
template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                !std::is_same_v<T, bool> && !std::is_same_v<T, Bytes>;

// A growing buffer of encoded values. Clearing it keeps its memory.
class Encoder {
 public:
  Bytes bytes() const { return {data_.get(), size_}; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  void Clear() { size_ = 0; }

  template <Plain T>
  void Put(const T& value) {
    Append(BytesOf(value));
  }
  void Put(Bytes bytes) { PutCounted(bytes.size(), bytes); }
  void Put(const std::string& text) { Put(BytesAt(text.data(), text.size())); }
  template <Plain T>
  void Put(const std::vector<T>& values) {
    PutCounted(values.size(), std::as_bytes(std::span(values)));
  }
  void Put(const std::vector<std::string>& texts) {
    Put(static_cast<uint32_t>(texts.size()));
    for (const std::string& text : texts) Put(text);
  }

  template <typename Message>
  void PutFields(const Message& message) {
    std::apply([this](const auto&... field) { (this->Put(field), ...); }, Message::Fields(message));
  }

  template <Plain T>
  void Overwrite(size_t offset, const T& value) {
    std::memcpy(data_.get() + offset, &value, sizeof(T));
  }

 private:
  void PutCounted(size_t count, Bytes bytes) {
    Put(static_cast<uint32_t>(count));
    if (count != 0) Append(bytes);
  }

  void Append(Bytes bytes) {
    if (bytes.size() > capacity_ - size_) Grow(size_ + bytes.size());
    std::memcpy(data_.get() + size_, bytes.data(), bytes.size());
    size_ += bytes.size();
  }

  void Grow(size_t needed) {
    auto larger = std::make_unique_for_overwrite<std::byte[]>(2 * needed);
    std::copy_n(data_.get(), size_, larger.get());
    data_ = std::move(larger);
    capacity_ = 2 * needed;
  }

  std::unique_ptr<std::byte[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// The one cursor through which received bytes are read. It allocates nothing that the input does
// not hold. A decoded `Bytes` points into the input.
class Decoder {
 public:
  explicit Decoder(Bytes input) : rest_(input) {}

  Bytes rest() const { return rest_; }

  template <Plain T>
  [[nodiscard]] bool Get(T& value) {
    Bytes bytes;
    if (!Take(sizeof(T), bytes)) return false;
    std::memcpy(&value, bytes.data(), sizeof(T));
    return true;
  }
  [[nodiscard]] bool Get(Bytes& bytes) { return TakeCounted(1, bytes); }
  [[nodiscard]] bool Get(std::string& text) {
    Bytes bytes;
    if (!Get(bytes)) return false;
    text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return true;
  }
  template <Plain T>
  [[nodiscard]] bool Get(std::vector<T>& values) {
    Bytes bytes;
    if (!TakeCounted(sizeof(T), bytes)) return false;
    values.resize(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(values)).begin());
    return true;
  }
  [[nodiscard]] bool Get(std::vector<std::string>& texts) {
    uint32_t count = 0;
    if (!Get(count)) return false;
    texts.clear();
    while (texts.size() < count) {
      if (!Get(texts.emplace_back())) return false;
    }
    return true;
  }

 private:
  bool Take(size_t size, Bytes& bytes) {
    if (size > rest_.size()) return false;
    bytes = rest_.first(size);
    rest_ = rest_.subspan(size);
    return true;
  }

  bool TakeCounted(size_t element_size, Bytes& bytes) {
    uint32_t count = 0;
    return Get(count) && Take(count * element_size, bytes);
  }

  Bytes rest_;
};

// Succeeds if `body` holds the message's fields and nothing else.
template <typename Message>
[[nodiscard]] bool Decode(Bytes body, Message& message) {
  Decoder decoder(body);
  const auto get_all = [&](auto&... field) { return (decoder.Get(field) && ...); };
  return std::apply(get_all, Message::Fields(message)) && decoder.rest().empty();
}

}  // namespace gpurun::wire
