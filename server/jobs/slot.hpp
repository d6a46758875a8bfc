// One round of one transfer on one aggregator: its memory, and the pieces that go in or out.
#pragma once

#include <memory>
#include <vector>

#include "proto/arena.hpp"
#include "proto/messages.hpp"
#include "server/rearrange/route.hpp"

namespace millrace::server {

// A rank's staging buffer, for an aggregator on its machine. Both calls throw outside the buffer.
class Window {
 public:
  Window() = default;
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  virtual ~Window() = default;

  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) const = 0;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) const = 0;
};

struct Delivery {
  std::uint32_t rank = 0;
  proto::Piece piece;
  proto::Bytes payload;
  std::shared_ptr<const Window> window;

  // Copies the values out of the staging buffer, which the rank reuses once the piece is acknowledged.
  void detach();
};

class Slot {
 public:
  Slot(std::shared_ptr<const proto::Call> call, std::shared_ptr<const Route> route, std::uint32_t round,
       proto::Arena& arena);

  // Stores a piece of a write, or notes the request for a piece of a read. Throws if the map has no such
  // piece. `scratch` is kept between calls.
  void accept(Delivery delivery, std::vector<std::byte>& scratch);

  // Of a read: the values are in the buffer, or never will be.
  void load(bool succeeded) { loaded_ = succeeded; }
  std::vector<Delivery> take_replies(std::vector<std::byte>& scratch);
  void delivered() { --undelivered_; }

  std::uint64_t fingerprint() const { return call_->fingerprint; }
  bool reading() const { return transfer().read_as.has_value(); }
  bool complete() const { return missing_ == 0; }  // every piece, or request, has come
  bool served() const { return loaded_ && complete() && requests_.empty() && undelivered_ == 0; }
  std::optional<std::uint32_t> awaited_rank() const;

  const std::shared_ptr<const Route>& route() const { return route_; }
  const proto::Arena::Buffer& buffer() const { return buffer_; }

 private:
  const proto::Transfer& transfer() const { return std::get<proto::Transfer>(call_->request); }
  void store(const Delivery& delivery, const Route::Arrival& arrival, std::vector<std::byte>& scratch);
  void reply(Delivery& request, std::vector<std::byte>& scratch);

  std::shared_ptr<const proto::Call> call_;
  std::shared_ptr<const Route> route_;
  std::uint32_t round_;
  std::size_t width_;
  proto::Arena::Buffer buffer_;
  std::vector<bool> seen_;
  std::size_t missing_;
  std::vector<Delivery> requests_;
  std::optional<bool> loaded_;
  std::size_t undelivered_ = 0;
};

}  // namespace millrace::server
