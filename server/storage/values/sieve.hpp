// Data sieving: a slab with small gaps is read or written together with the gaps, which saves a system call
// for each of its runs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "proto/model/schema.hpp"
#include "proto/model/shares.hpp"

namespace millrace::server {

class Sieve {
 public:
  using Reader = std::function<std::string(const proto::Slab&)>;
  using Writer = std::function<void(const proto::Slab&, std::string_view values)>;

  // Returns nothing if the slab has no small gaps, or if its gaps contain whole `chunks`.
  static std::optional<Sieve> of(const proto::Schema& schema, proto::VariableId variable,
                                 const proto::Slab& slab, const proto::Shape& chunks = {});

  // All the elements that a sieve may read or write for any slab that lies within `elements`.
  static proto::Range reach(const proto::Schema& schema, proto::VariableId variable, proto::Range elements);

  std::string get(const Reader& read) const;
  void put(std::string_view values, const Reader& read, const Writer& write) const;

 private:
  // The sieved dimension is the outermost one whose gaps are transferred too. A `block` is the part of the
  // variable at one index of that dimension. `visit` gets a part of the slab with its gaps included, and the
  // number of the slab's blocks in each row of that part.
  void for_each_part(
      const std::function<void(const proto::Slab& covering, std::uint64_t blocks)>& visit) const;
  std::uint64_t row_bytes(std::uint64_t blocks) const { return (blocks - 1) * step_bytes() + block_bytes_; }
  std::uint64_t step_bytes() const { return outer_.stride.back() * block_bytes_; }

  proto::Slab outer_;  // the slab's dimensions up to and including the sieved one
  proto::Shape block_shape_;
  std::uint64_t block_bytes_ = 0;
  std::size_t element_bytes_ = 0;
  std::vector<std::uint64_t> picked_;  // the offsets in a block of the slab's elements, in bytes
};

}  // namespace millrace::server
