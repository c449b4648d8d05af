#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace kjit {

/// A few integers that name a value: two tags, and a borrowed list.
struct TableKey {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  std::span<const std::int64_t> rest{};
};

/// A lock-free hash table whose values never move or leave. Each bucket is a list that grows at its head, so a reader
/// needs one acquire load and writes nothing. The buckets are fixed: far past `kBuckets` values, lists just get longer.
template <class Value, std::size_t kBuckets>
class InsertOnlyTable {
  static_assert(kBuckets > 1 && std::has_single_bit(kBuckets));

 public:
  InsertOnlyTable() = default;
  InsertOnlyTable(const InsertOnlyTable&) = delete;
  InsertOnlyTable& operator=(const InsertOnlyTable&) = delete;
  ~InsertOnlyTable() {
    for (auto& bucket : buckets_) {
      for (Node* node = bucket.load(); node != nullptr;) delete std::exchange(node, node->next);
    }
  }

  Value* find(const TableKey& key) { return search(bucket(key).load(std::memory_order_acquire), key); }

  /// Finds the value, or adds a default-constructed one. Racing callers get the same.
  Value& operator[](const TableKey& key) {
    Value* value = find(key);
    return value != nullptr ? *value : insert(key);
  }

  /// Calls `visit(value)` on those whose key has this first tag. It may miss one that is added meanwhile.
  template <class Visit>
  void for_each(std::uint64_t first, Visit visit) {
    for (auto& bucket : buckets_) {
      for (Node* node = bucket.load(); node != nullptr; node = node->next) {
        if (node->first == first) visit(node->value);
      }
    }
  }

 private:
  struct Node {
    std::uint64_t first = 0;
    std::uint64_t second = 0;
    std::vector<std::int64_t> rest;
    Node* next = nullptr;
    Value value{};
  };

  std::atomic<Node*>& bucket(const TableKey& key) {
    // Multiplying by 2^64 over the golden ratio mixes best into the top bits, so those choose the bucket.
    constexpr std::uint64_t kMix = 0x9E3779B97F4A7C15;
    std::uint64_t hash = (key.first * kMix + key.second) * kMix;
    for (const std::int64_t word : key.rest) hash = (hash + static_cast<std::uint64_t>(word)) * kMix;
    return buckets_[hash >> static_cast<unsigned>(64 - std::countr_zero(kBuckets))];
  }

  /// The lists are a few words long, and std::equal would call memcmp.
  static bool equal(std::span<const std::int64_t> left, std::span<const std::int64_t> right) {
    return std::ranges::equal(left, right, [](std::int64_t a, std::int64_t b) { return a == b; });
  }

  static Value* search(Node* node, const TableKey& key) {
    for (; node != nullptr; node = node->next) {
      if (node->first == key.first && node->second == key.second && equal(node->rest, key.rest)) {
        return &node->value;
      }
    }
    return nullptr;
  }

  Value& insert(const TableKey& key) {
    std::atomic<Node*>& head = bucket(key);
    std::unique_ptr<Node> node(new Node{key.first, key.second, {key.rest.begin(), key.rest.end()}, head.load()});
    do {
      if (Value* value = search(node->next, key)) return *value;
    } while (!head.compare_exchange_weak(node->next, node.get()));
    return node.release()->value;
  }

  std::array<std::atomic<Node*>, kBuckets> buckets_{};
};

}  // namespace kjit
