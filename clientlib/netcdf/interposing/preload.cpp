// The part of libmillrace_intercept that loads libmillrace_netcdf, and passes the guard's questions on to it.
#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

#include "clientlib/guard/c_library.hpp"
#include "clientlib/netcdf/interposing/layer.hpp"

namespace millrace {
namespace {

constinit std::atomic<const netcdf::Layer*> layer = nullptr;
constinit pthread_once_t loading = PTHREAD_ONCE_INIT;

constinit const std::atomic<std::uint32_t> nothing_pending = 0;
constinit const std::atomic<std::uint32_t> ask_the_layer = 1;
constinit const std::atomic<const Error*> no_failure = nullptr;
constinit const std::atomic<bool> nothing_to_count = true;

void* open_beside_this_library() {
  Dl_info own{};
  dladdr(&layer, &own);
  const char* const slash = std::strrchr(own.dli_fname, '/');
  const int directory = slash == nullptr ? 0 : static_cast<int>(slash + 1 - own.dli_fname);
  std::array<char, PATH_MAX> path{};
  std::snprintf(path.data(), path.size(), "%.*s%s", directory, own.dli_fname, MILLRACE_LAYER);
  return dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
}

void load(bool from_the_start) {
  void* const library = open_beside_this_library();
  if (library == nullptr) {
    std::fprintf(stderr, "millrace: this program's files are not served: %s\n", dlerror());
    return;
  }
  const auto* const loaded = static_cast<const netcdf::Layer*>(dlsym(library, netcdf::layer_symbol));
  loaded->note_preloaded_guard(client::guard_receives_calls(), from_the_start);
  layer = loaded;
  detail::Guard::pending_anywhere = &ask_the_layer;
}

}  // namespace

const netcdf::Layer* netcdf::loaded_layer() {
  return layer;
}

const netcdf::Layer* netcdf::load_layer() {
  pthread_once(&loading, [] { load(false); });
  return layer;
}

namespace detail {

constinit std::atomic<const std::atomic<std::uint32_t>*> Guard::pending_anywhere = &nothing_pending;
constinit std::atomic<std::uint32_t> Guard::marked_names = 0;
constinit const std::atomic<const Error*>& Guard::own_failure = no_failure;
constinit const std::atomic<bool>& Guard::has_uncounted_change = nothing_to_count;

// Every rank of a netCDF program needs the guard, even one that never writes.
void Guard::start() noexcept {
  if (dlsym(RTLD_NEXT, "nc_inq_libvers") != nullptr || dlsym(RTLD_NEXT, "ncmpi_inq_libvers") != nullptr) {
    pthread_once(&loading, [] { load(true); });
  }
  dlerror();  // the program is not to find the failure of that search
}

void Guard::stop() noexcept {}

void Guard::before_look(const char* operation, GuardedPath file) noexcept {
  layer.load()->before_look(operation, file);
}

void Guard::before_listing(const char* operation, GuardedPath directory) noexcept {
  if (layer != nullptr) {
    layer.load()->before_listing(operation, directory);
  }
}

bool Guard::before_change(const char* operation, GuardedPath file, GuardedPath other) noexcept {
  return layer.load()->before_change(operation, file, other);
}

bool Guard::before_start(const char* operation) noexcept {
  return layer == nullptr || layer.load()->before_start(operation);
}

bool Guard::before_exec() noexcept {
  return layer == nullptr || layer.load()->before_exec();
}

}  // namespace detail
}  // namespace millrace
