#include "text_attributes.hpp"

#include <utility>

#include "clientlib/core/internal.hpp"

namespace millrace::pio {
namespace {

// In PioFile::unshared_text, the name and the text follow it.
struct Entry {
  std::int64_t varid = 0;
  std::size_t name_bytes = 0;
  std::size_t text_bytes = 0;
};

Input as_input(std::string_view text) {
  return {Type::text, text.data(), text.size()};
}

}  // namespace

// The broadcast is due on every rank, whichever of them fails here.
void put_own_text(PioFile& file, int varid, const char* name, const char* text, PIO_Offset length) {
  std::string& entries = file.unshared_text ? *file.unshared_text : file.unshared_text.emplace();
  require(length == 0 || (length > 0 && text != nullptr), PIO_EINVAL, "attribute '", name,
          "' lacks its values");
  const std::string_view own = length == 0 ? "" : std::string_view(text, static_cast<std::size_t>(length));
  const Entry entry{.varid = varid, .name_bytes = strlen(name), .text_bytes = own.size()};
  file.attributes(varid).set_attribute(name, as_input(own));
  entries.append(reinterpret_cast<const char*>(&entry), sizeof entry).append(name).append(own);
}

void share_text(PioFile& file) {
  const std::optional<std::string> own = std::exchange(file.unshared_text, std::nullopt);
  if (!own) {
    return;
  }
  const std::string roots = file.system->comm->compute_on(
      file.system->root, [&] { return *own; }, Communicator::Subject::text_attributes);
  for (std::string_view rest = roots == *own ? std::string_view() : roots; !rest.empty();) {
    Entry entry;
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&entry), sizeof entry));
    const std::string_view name = rest.substr(0, entry.name_bytes);
    const Attributes& owner = file.attributes(static_cast<int>(entry.varid));
    // Numbers may have replaced it since. If this rank lacks it, the server reports the disagreement.
    if (owner.has_attribute(name) && owner.attribute(name).type() == Type::text) {
      detail::Internal::correct_attribute(owner, name,
                                          as_input(rest.substr(entry.name_bytes, entry.text_bytes)));
    }
    rest.remove_prefix(entry.name_bytes + entry.text_bytes);
  }
}

void stop_deferring_text(PioFile& file) {
  file.defers_text = false;
  share_text(file);
}

}  // namespace millrace::pio
