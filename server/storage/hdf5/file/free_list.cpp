#include "server/storage/hdf5/file/free_list.hpp"

#include "server/storage/journal/journal_file.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::string_view free_list_mark = "millrace free 1\n";
constexpr std::uint64_t number_bytes = 8;
constexpr std::uint64_t gap_bytes = 2 * number_bytes;
constexpr std::uint64_t footer_bytes = 4 * number_bytes + free_list_mark.size();
constexpr std::uint64_t most_listed_gaps = 65536;

void append_number(std::string& bytes, std::uint64_t number) {
  for (std::uint64_t i = 0; i < number_bytes; ++i) {
    bytes.push_back(static_cast<char>(number >> (8 * i)));
  }
}

std::uint64_t number_at(std::string_view bytes, std::uint64_t offset) {
  std::uint64_t number = 0;
  for (std::uint64_t i = 0; i < number_bytes; ++i) {
    number |= std::uint64_t{static_cast<unsigned char>(bytes[offset + i])} << (8 * i);
  }
  return number;
}

// Returns nothing if the file's last `count` bytes cannot be read, or would begin before `earliest`.
std::optional<std::string> read_last(const FileBytes& file, std::uint64_t count, std::uint64_t earliest) {
  if (file.size() < earliest + count) {
    return std::nullopt;
  }
  std::string bytes(count, '\0');
  const int error_number = file.read(file.size() - count, std::as_writable_bytes(std::span(bytes)));
  return error_number == 0 ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace

std::uint64_t FreeList::stored_bytes() const {
  return gaps.size() * gap_bytes + footer_bytes;
}

std::string FreeList::encode() const {
  std::string bytes;
  for (const proto::Range gap : gaps) {
    append_number(bytes, gap.begin);
    append_number(bytes, gap.end);
  }
  append_number(bytes, gaps.size());
  append_number(bytes, allocated);
  append_number(bytes, file_size);
  append_number(bytes, crc32_of(bytes));
  return bytes.append(free_list_mark);
}

std::optional<FreeList> read_free_list(const FileBytes& file, std::uint64_t allocated) {
  const std::optional<std::string> footer = read_last(file, footer_bytes, allocated);
  if (!footer || !footer->ends_with(free_list_mark) || number_at(*footer, 0) > most_listed_gaps) {
    return std::nullopt;
  }
  FreeList list{.gaps = std::vector<proto::Range>(number_at(*footer, 0)),
                .allocated = allocated,
                .file_size = file.size()};
  const std::optional<std::string> bytes = read_last(file, list.stored_bytes(), allocated);
  if (!bytes) {
    return std::nullopt;
  }
  std::uint64_t previous_end = 0;
  for (std::size_t i = 0; i < list.gaps.size(); ++i) {
    proto::Range& gap = list.gaps[i];
    gap = {.begin = number_at(*bytes, i * gap_bytes), .end = number_at(*bytes, i * gap_bytes + number_bytes)};
    if (gap.begin <= previous_end || gap.end <= gap.begin || gap.end > allocated) {
      return std::nullopt;
    }
    previous_end = gap.end;
  }
  return list.encode() == *bytes ? std::optional(std::move(list)) : std::nullopt;
}

}  // namespace millrace::server::hdf5
