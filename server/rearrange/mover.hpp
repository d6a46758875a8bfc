// Moves blocks between their owners and the file.
#pragma once

#include "server/rearrange/route.hpp"
#include "server/rearrange/writers.hpp"
#include "server/storage/storage.hpp"

namespace millrace::server {

struct Shipment {
  const proto::Transfer* transfer = nullptr;
  const Passage* passage = nullptr;
};

// Both calls are collective, and succeed everywhere or throw the same Error everywhere.
class Mover {
 public:
  Mover(const Team& team, std::uint64_t exchange_bytes);

  // No two shipments are of the same record. Returns the bytes that this aggregator wrote.
  std::uint64_t write(StoredFile& file, std::vector<Shipment> batch, std::uint64_t rotation);

  // Returns the bytes that this aggregator read.
  std::uint64_t read(StoredFile& file, const Shipment& shipment, std::uint64_t rotation);

  // How many of the values that the ranks asked for, on all aggregators, do not fit the type they read as.
  std::uint64_t count_misfits(const Shipment& shipment) const;

 private:
  enum class Direction : std::uint8_t { to_file, from_file };

  void relay(std::span<const Shipment> batch, Direction direction) const;
  void exchange(const Wave& wave, std::span<const Shipment> batch, Direction direction) const;
  std::vector<Extent> extents_of(const Wave& wave, std::span<const Shipment> batch) const;

  const Team* team_;
  proto::Arena arena_;
  proto::Arena::Buffer exchange_;
};

}  // namespace millrace::server
