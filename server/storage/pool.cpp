#include "server/storage/pool.hpp"

namespace millrace::server {

void Pool::use(Member& member) {
  remove(member);
  if (members_.size() >= capacity_) {
    Member& oldest = *members_.front();
    remove(oldest);
    oldest.evict();
    ++evictions_;
  }
  members_.push_back(&member);
}

void Pool::remove(Member& member) {
  std::erase(members_, &member);
}

}  // namespace millrace::server
